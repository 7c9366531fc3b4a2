use crate::support::{clean, finds};

#[test]
fn all_must_arrive() {
    finds("barrier", "invocation 40 does not; 40 of 64", "if (BUG(local < 40, group < 2)) barrier();");
    finds("barrier", "32 of 64", "if (BUG(local >= 32, group >= 2)) return; barrier();");
    finds("barrier", "63 of 64", "for (uint i = 0; i < BUG(local, group); i++) barrier();");
    finds("barrier", "32 of 64", "if (BUG(local < 32, group < 2)) { data[global] = 1; barrier(); } else barrier();");
}

#[test]
fn all_must_arrive_in_the_same_turn() {
    finds("barrier", "32 of 64", "for (uint i = 0; i < 2; i++) if (i == BUG(local / 32, group)) barrier();");
}

#[test]
fn invocations_may_part_between_barriers() {
    clean("for (uint i = 0; i < 4; i++) { for (uint j = 0; j < local; j++) if (j == 9) break; barrier(); }");
    clean("void wait() { if (local > 3) data[global] = 1; barrier(); } main: wait(); wait(); if (local > 0) return;");
}
