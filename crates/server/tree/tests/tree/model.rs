//! Random commands, good and bad, against a model that knows only ids and bytes.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::*;

#[derive(Clone)]
enum Object {
    Buffer { data: Vec<u8>, fixed: bool },
    Shader { loaded: bool, compiled: bool, pool: Option<usize> },
}

#[derive(Clone, Copy)]
struct Bound {
    buffer: usize,
    span: Option<(usize, usize)>,
}

type Pool = Vec<Vec<Option<Bound>>>;

#[derive(Clone, Default)]
struct Model {
    objects: BTreeMap<usize, Object>,
    pools: BTreeMap<usize, Pool>,
    names: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    NewBuffer(Option<usize>),
    NewShader,
    NewPool(usize),
    ResizeSet { pool: usize, set: usize, count: usize },
    Bind { buffer: Option<usize>, pool: usize, set: usize, binding: usize, span: Option<(usize, usize)> },
    Delete(usize),
    DeletePool(usize),
    Name(usize, char),
    Size(usize, usize),
    Write { id: usize, offset: usize, len: usize, byte: u8 },
    Truncate(usize, usize),
    Load(usize),
    Compile(usize),
    UsePool(usize, usize),
    Run(usize, u32),
}

impl Step {
    fn random(rng: &mut Rng) -> Self {
        let (id, pool, size) = (rng.usize(..5), rng.usize(..2), [0, 3, 4, 256, 260, 600][rng.usize(..6)]);
        let (set, binding) = (rng.usize(..5) / 4, rng.usize(..5) / 4);
        match rng.u8(..40) {
            0 => Self::NewBuffer(rng.bool().then_some(size)),
            1 => Self::NewShader,
            2 => Self::NewPool(rng.usize(..3)),
            3..6 => Self::ResizeSet { pool, set, count: rng.usize(..4) },
            6..12 => {
                let span = (rng.u8(..3) == 0).then_some(([0, 256, 256, 4][rng.usize(..4)], size));
                Self::Bind { buffer: (rng.u8(..8) > 0).then_some(id), pool, set, binding, span }
            }
            12..14 => Self::Delete(rng.usize(..7)),
            14 if rng.bool() => Self::DeletePool(pool),
            14..16 => Self::Name(id, rng.char('a'..='c')),
            16 => Self::Size(id, size),
            17..20 => Self::Write { id, offset: size, len: rng.usize(..9), byte: rng.u8(..) },
            20..22 => Self::Truncate(id, size),
            22..24 => Self::Load(id),
            24..28 => Self::Compile(id),
            28..32 => Self::UsePool(id, pool),
            _ => Self::Run(id, rng.u32(..4)),
        }
    }

    /// The reply, or `None` if it failed.
    fn perform(self, sh: &Shell) -> Option<String> {
        let say = |path: String, command: String| sh.echo(&path, &command).ok().map(|()| sh.cat(&path));
        let root = |command| say("ctl".into(), command);
        let own = |id, command| say(format!("{id}/ctl"), command);
        let silent = |result: gpufs_wire::Result<()>| result.ok().map(|()| String::new());
        match self {
            Self::NewBuffer(size) => root(format!("n b {}", size.map_or(String::new(), |size| size.to_string()))),
            Self::NewShader => root("n s".into()),
            Self::NewPool(sets) => root(format!("n p {sets}")),
            Self::ResizeSet { pool, set, count } => root(format!("s {pool} {set} {count}")),
            Self::Bind { buffer, pool, set, binding, span } => {
                let span = span.map_or(String::new(), |(offset, len)| format!("{offset:#x} {len}"));
                root(format!("b {} {pool} {set} {binding} {span}", buffer.map_or(-1, |id| id as i64)))
            }
            Self::Delete(id) => root(format!("d {id}")),
            Self::DeletePool(pool) => root(format!("d p {pool}")),
            Self::Name(id, name) => own(id, format!("name {name}")),
            Self::Size(id, size) => own(id, format!("size {size}")),
            Self::Write { id, offset, len, byte } => {
                silent(sh.open(&format!("{id}/buffer"), BOTH).ok()?.write(offset as u64, &vec![byte; len]))
            }
            Self::Truncate(id, len) => silent(sh.node(&format!("{id}/buffer")).ok()?.truncate(len as u64)),
            Self::Load(id) => silent(sh.put(&format!("{id}/shader"), &COUNT)),
            Self::Compile(id) => own(id, "c".into()),
            Self::UsePool(id, pool) => own(id, format!("b {pool}")),
            Self::Run(id, groups) => own(id, format!("r main {groups}")),
        }
    }
}

fn insert<T>(table: &mut BTreeMap<usize, T>, item: T) -> Option<String> {
    let id = (0..).find(|id| !table.contains_key(id))?;
    table.insert(id, item);
    Some(format!("{id}\n"))
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Model {
    fn buffer(&mut self, id: usize) -> Option<(&mut Vec<u8>, &mut bool)> {
        let Object::Buffer { data, fixed } = self.objects.get_mut(&id)? else { return None };
        Some((data, fixed))
    }

    fn shader(&mut self, id: usize) -> Option<(&mut bool, &mut bool, &mut Option<usize>)> {
        let Object::Shader { loaded, compiled, pool } = self.objects.get_mut(&id)? else { return None };
        Some((loaded, compiled, pool))
    }

    fn grow(&mut self, id: usize, len: usize) -> Option<&mut Vec<u8>> {
        let (data, fixed) = self.buffer(id)?;
        require(!*fixed || len <= data.len())?;
        data.resize(len.max(data.len()), 0);
        Some(data)
    }

    fn bytes(&mut self, bound: Bound) -> Option<&mut [u8]> {
        let data = self.buffer(bound.buffer)?.0;
        let (offset, len) = bound.span.unwrap_or((0, data.len()));
        require(offset % 256 == 0)?;
        data.get_mut(offset..offset + len)
    }

    /// Like `Step::perform`, but may leave the model half changed when it fails.
    fn apply(&mut self, step: Step) -> Option<String> {
        match step {
            Step::NewBuffer(size) => {
                let buffer = Object::Buffer { data: vec![0; size.unwrap_or(0)], fixed: size.is_some() };
                return insert(&mut self.objects, buffer);
            }
            Step::NewShader => {
                return insert(&mut self.objects, Object::Shader { loaded: false, compiled: false, pool: None });
            }
            Step::NewPool(sets) => return insert(&mut self.pools, vec![Vec::new(); sets]),
            Step::ResizeSet { pool, set, count } => self.pools.get_mut(&pool)?.get_mut(set)?.resize(count, None),
            Step::Bind { buffer, pool, set, binding, span } => {
                let bound = buffer.map(|buffer| Bound { buffer, span });
                require(bound.is_none_or(|bound| self.bytes(bound).is_some()))?;
                *self.pools.get_mut(&pool)?.get_mut(set)?.get_mut(binding)? = bound;
            }
            Step::Delete(id) => {
                self.objects.remove(&id)?;
                self.names.retain(|_, named| *named != id);
                self.pools.values_mut().flatten().flatten().for_each(|slot| _ = slot.take_if(|b| b.buffer == id));
            }
            Step::DeletePool(id) => {
                self.pools.remove(&id)?;
                for object in self.objects.values_mut() {
                    if let Object::Shader { pool, .. } = object {
                        pool.take_if(|pool| *pool == id);
                    }
                }
            }
            Step::Name(id, name) => {
                self.objects.get(&id)?;
                self.names.retain(|_, named| *named != id);
                require(self.names.insert(name.into(), id).is_none())?;
            }
            Step::Size(id, size) => {
                let (data, fixed) = self.buffer(id)?;
                data.resize(size, 0);
                *fixed = true;
            }
            Step::Write { id, len: 0, .. } => _ = self.buffer(id)?,
            Step::Write { id, offset, len, byte } => self.grow(id, offset + len)?[offset..][..len].fill(byte),
            Step::Truncate(id, len) => {
                self.grow(id, len)?[len..].fill(0);
                if let (data, false) = self.buffer(id)? {
                    data.truncate(len);
                }
            }
            Step::Load(id) => self.shader(id).map(|(loaded, compiled, _)| (*loaded, *compiled) = (true, false))?,
            Step::Compile(id) => *self.shader(id).filter(|(loaded, ..)| **loaded)?.1 = true,
            Step::UsePool(id, pool) => {
                self.pools.get(&pool)?;
                *self.shader(id)?.2 = Some(pool);
            }
            Step::Run(id, groups) => {
                let pool = (*self.shader(id).filter(|(_, compiled, _)| **compiled)?.2)?;
                let bound = (*self.pools[&pool].first()?.first()?)?;
                if let Some(word) = self.bytes(bound)?.first_chunk_mut() {
                    *word = u32::from_le_bytes(*word).wrapping_add(groups).to_le_bytes();
                }
            }
        }
        Some(String::new())
    }

    fn desc(&self) -> String {
        let mut text = String::new();
        for (id, pool) in &self.pools {
            text += &format!("DescPool {id}\n");
            for (index, set) in pool.iter().enumerate() {
                text += &format!("Set {index}\n");
                for (binding, bound) in set.iter().enumerate() {
                    text += &format!("{binding} {}\n", bound.map_or(-1, |bound| bound.buffer as i64));
                }
            }
        }
        text
    }

    fn check(&self, sh: &Shell, place: &str) {
        let ids: String = self.objects.keys().map(|id| format!(" {id}")).collect();
        assert_eq!(sh.ls(""), format!("ctl info desc error named bus stats ps kill{ids}"), "{place}");
        assert_eq!(sh.cat("desc"), self.desc(), "{place}");
        let owner = |name: &str| (name.to_string(), sh.number(&format!("named/{name}/info"), "id") as usize);
        assert_eq!(sh.ls("named").split_whitespace().map(owner).collect::<BTreeMap<_, _>>(), self.names, "{place}");
        for (id, object) in &self.objects {
            match object {
                Object::Buffer { data, .. } => assert_eq!(&sh.get(&format!("{id}/buffer")), data, "{place}"),
                Object::Shader { compiled, pool, .. } => {
                    let (flag, pool) = (if *compiled { "yes" } else { "no" }, pool.map_or(-1, |pool| pool as i64));
                    let info = sh.cat(&format!("{id}/info"));
                    assert!(info.contains(&format!("compiled {flag}\npool {pool}\n")), "{place}:\n{info}");
                }
            }
        }
    }
}

#[test]
fn random_commands_do_what_the_model_does() {
    let (device, mut runs, mut failures) = (device(), 0, 0);
    for seed in 0..16 {
        let (sh, mut model, mut rng) = (Shell::on(device.clone()), Model::default(), Rng::with_seed(seed));
        for index in 0..400 {
            let step = Step::random(&mut rng);
            let place = format!("seed {seed}, step {index}: {step:?}");
            let mut next = model.clone();
            let expected = next.apply(step);
            assert_eq!(step.perform(&sh), expected, "{place}; the last error: {}", sh.cat("error"));
            if expected.is_some() {
                model = next;
                runs += usize::from(matches!(step, Step::Run(..)));
            } else {
                failures += 1;
            }
            model.check(&sh, &place);
        }
    }
    assert!(runs >= 20 && failures >= 1000, "too little was tried: {runs} runs, {failures} failures");
}
