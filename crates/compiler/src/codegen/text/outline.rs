//! Moves a run of blocks into a function of its own.

use std::collections::BTreeSet;

use super::{Label, Name, Reg, Ty, Writer};

/// Where the call will stand.
pub struct Outline {
    chunk: usize,
    block: Label,
}

/// The numbers of the registers that a text mentions, in order.
fn registers(text: &str) -> impl Iterator<Item = u32> {
    text.split("%v").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
}

impl Writer {
    pub fn open_function(&mut self) -> Outline {
        let (outline, entry) = (Outline { chunk: self.chunks.len(), block: self.block }, self.label());
        self.start(entry);
        outline
    }

    /// Calls all that was written since `open_function`. Gives false if that left for `end`, and the results.
    pub fn close_function(&mut self, outline: Outline, results: &[Reg], end: Label) -> (Reg, Vec<Reg>) {
        let members: Vec<_> = [Ty::I1.constant(1)].iter().chain(results).copied().collect();
        let ty = format!("{{ {} }}", members.iter().map(|reg| reg.ty.to_string()).collect::<Vec<_>>().join(", "));
        let mut returned = "poison".to_owned();
        for (i, member) in members.iter().enumerate() {
            returned = self.effect(Ty::I1, &format!("insertvalue {ty} {returned}, {member}, {i}")).bare().to_string();
        }
        self.line(format_args!("ret {ty} {returned}"));
        self.start(end);
        self.line(format_args!("ret {ty} zeroinitializer"));
        let body: String = self.chunks.drain(outline.chunk..).collect();
        (self.block, self.block_len) = (outline.block, 0);

        let mut outer: BTreeSet<_> = registers(&body).collect();
        for defined in body.lines().filter(|line| line.starts_with("  %v")).filter_map(|line| registers(line).next()) {
            outer.remove(&defined);
        }
        let parameter = |id| Reg { ty: self.types[&id], name: Name::Local(id) }.to_string();
        let parameters = outer.into_iter().map(parameter).collect::<Vec<_>>().join(", ");
        let call = format!("{ty} @piece{}({parameters})", self.functions.len());
        self.functions.push(format!("define internal {call} #0 {{\n{body}}}\n"));
        let all = self.effect(Ty::I1, &format!("call {call}"));
        let member = |(i, reg): (usize, &Reg)| self.effect(reg.ty, &format!("extractvalue {ty} {}, {i}", all.bare()));
        let mut members: Vec<_> = members.iter().enumerate().map(member).collect();
        (members.remove(0), members)
    }
}
