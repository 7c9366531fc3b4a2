//! Carries values out of the `If`s and `Loop`s that define them.
//!
//! SPIR-V lets a value be used wherever its definition dominates, and the walk does the same. Any invocation that
//! reaches such a use ran the definition, so every other way out of the construct passes on a dead value.

use rustc_hash::FxHashMap;

use super::{Error, MAX_OPERATIONS, Result, invalid};
use crate::ir::{Kernel, Origin, Stmt, Value, Values, walk_mut};

pub fn export_values(kernel: &mut Kernel) -> Result<()> {
    let homes = vec![None; kernel.values.count()];
    let root = List { construct: 0, open: true, exits: 0 };
    let mut scopes = Scopes {
        values: &mut kernel.values,
        homes,
        lists: vec![root],
        constructs: Vec::new(),
        exported: FxHashMap::default(),
        passed: 0,
        fault: None,
    };
    scopes.list(&mut kernel.body, 0);
    let Scopes { values, constructs, fault, .. } = scopes;
    if let Some(fault) = fault {
        return Err(fault);
    }
    let mut constructs = constructs.into_iter();
    walk_mut(&mut kernel.body, &mut |stmt| {
        if matches!(stmt, Stmt::If(_) | Stmt::Loop(_))
            && let Some(construct) = constructs.next()
        {
            construct.exports.iter().for_each(|export| add_result(stmt, export, construct.first_list, values));
        }
    });
    Ok(())
}

/// Where a value is defined.
#[derive(Clone, Copy)]
struct Home {
    list: usize,
    /// The exits that come before it in that list.
    exits: usize,
}

struct List {
    construct: usize,
    open: bool,
    exits: usize,
}

struct Construct {
    /// Where its results are defined, once it has ended.
    home: Option<Home>,
    first_list: usize,
    exports: Vec<Export>,
}

struct Export {
    inner: Value,
    home: Home,
    outer: Value,
}

struct Scopes<'a> {
    values: &'a mut Values,
    homes: Vec<Option<Home>>,
    lists: Vec<List>,
    /// In the order of `walk_mut`.
    constructs: Vec<Construct>,
    exported: FxHashMap<Value, Value>,
    /// The operands that all exports add.
    passed: usize,
    fault: Option<Error>,
}

impl Scopes<'_> {
    fn list(&mut self, body: &mut [Stmt], list: usize) {
        let mut home = Home { list, exits: 0 };
        for stmt in body {
            match stmt {
                Stmt::If(branch) => {
                    self.resolve(&mut branch.condition);
                    let construct = self.begin();
                    self.nested(construct, &[], &mut branch.then.body, &mut branch.then.yields);
                    self.nested(construct, &[], &mut branch.otherwise.body, &mut branch.otherwise.yields);
                    self.constructs[construct].home = Some(home);
                }
                Stmt::Loop(repeat) => {
                    repeat.first.iter_mut().for_each(|value| self.resolve(value));
                    let construct = self.begin();
                    self.nested(construct, &repeat.params, &mut repeat.body, &mut repeat.next);
                    self.constructs[construct].home = Some(home);
                }
                _ => stmt.operands_mut(&mut |value| self.resolve(value)),
            }
            home.exits += usize::from(matches!(stmt, Stmt::Exit { .. }));
            stmt.results().iter().for_each(|value| self.homes[value.index()] = Some(home));
        }
        self.lists[list].exits = home.exits;
    }

    fn begin(&mut self) -> usize {
        self.constructs.push(Construct { home: None, first_list: self.lists.len(), exports: Vec::new() });
        self.constructs.len() - 1
    }

    fn nested(&mut self, construct: usize, params: &[Value], body: &mut [Stmt], passed: &mut [Value]) {
        let list = self.lists.len();
        self.lists.push(List { construct, open: true, exits: 0 });
        params.iter().for_each(|param| self.homes[param.index()] = Some(Home { list, exits: 0 }));
        self.list(body, list);
        passed.iter_mut().for_each(|value| self.resolve(value));
        self.lists[list].open = false;
    }

    /// Replaces a value that is out of scope with the result that carries it here.
    fn resolve(&mut self, value: &mut Value) {
        while self.fault.is_none() && self.values.origin(*value) == Origin::Defined {
            match self.homes[value.index()] {
                Some(home) if self.lists[home.list].open => return,
                Some(home) if self.constructs[self.lists[home.list].construct].home.is_some() => {
                    *value = self.export(*value, home);
                }
                _ => self.fault = Some(invalid("a value is used on a path that does not define it")),
            }
        }
    }

    /// The result that carries a value out of the construct that defines it.
    fn export(&mut self, inner: Value, home: Home) -> Value {
        *self.exported.entry(inner).or_insert_with(|| {
            let (list, outer) = (&self.lists[home.list], self.values.fresh(self.values.ty(inner)));
            let construct = &mut self.constructs[list.construct];
            self.homes.push(construct.home);
            construct.exports.push(Export { inner, home, outer });
            self.passed += list.exits.max(2);
            if self.passed > 4 * MAX_OPERATIONS {
                self.fault = Some(Error::TooLarge);
            }
            outer
        })
    }
}

fn add_result(stmt: &mut Stmt, export: &Export, first_list: usize, values: &mut Values) {
    let dead = values.dead(values.ty(export.inner));
    let if_defined = |defined: bool| if defined { export.inner } else { dead };
    match stmt {
        Stmt::If(branch) => {
            branch.then.yields.push(if_defined(export.home.list == first_list));
            branch.otherwise.yields.push(if_defined(export.home.list != first_list));
            branch.results.push(export.outer);
        }
        Stmt::Loop(repeat) => {
            let exits = repeat.body.iter_mut().filter_map(|stmt| match stmt {
                Stmt::Exit { results, .. } => Some(results),
                _ => None,
            });
            exits.enumerate().for_each(|(exit, results)| results.push(if_defined(exit >= export.home.exits)));
            repeat.results.push(export.outer);
        }
        _ => {}
    }
}
