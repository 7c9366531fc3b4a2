use gpufs_device::Checks;

use crate::support::{Shader, spirv};

/// The start of each line of the log, and whether the run failed.
fn judged(spirv: &[u8], rules: &[&str], is_robust: bool) -> (Vec<String>, bool) {
    let checks = Checks { allowed: rules.iter().map(|rule| rule.parse().unwrap()).collect(), is_robust, limits: None };
    let (first, log) = Shader::of(spirv, 32, 2, &checks).run();
    assert_eq!(first.as_deref(), log.iter().find_map(|line| line.strip_prefix("error: ")));
    (log.iter().map(|line| line.split(": ").take(2).collect::<Vec<_>>().join(": ")).collect(), first.is_some())
}

#[test]
fn each_finding_gives_the_rule_that_allows_it_and_no_other() {
    let source = "shared uint tile[64]; main:
        tile[local] = 1;
        data[global] = tile[63 - local];
        data[1000 + global] = 1;
        if (local < 5) barrier(); barrier();
        uint x;
        data[256 + global] = x;
        data[512 + global] = 1 / local;";
    for debug in ["-g", "-g0"] {
        let spirv = spirv(source, true, debug);
        let log = Shader::of(&spirv, 32, 2, &Checks::default()).run().1;
        let rules = Vec::from_iter(log.iter().map(|it| it.rsplit_once(" (--allow ").unwrap().1.trim_end_matches(')')));
        assert_eq!(rules.len(), 5);
        for (index, rule) in rules.iter().enumerate() {
            let (lines, fails) = judged(&spirv, &[rule], false);
            let warnings = Vec::from_iter((0..5).filter(|&at| lines[at].starts_with("warning: ")));
            assert_eq!((warnings, fails), (vec![index], true), "{rule}");
        }
        assert!(!judged(&spirv, &rules, false).1);
    }
}

#[test]
fn a_rule_for_either_line_allows_a_race() {
    let spirv = spirv("data[global] = 1;\ndata[512 + global] = data[global ^ 1];", true, "-g");
    let fails = ["race", "race:a.comp:1", "race:a.comp:2", "race:a.comp:3", "race:b.comp:1", "barrier"]
        .map(|rule| judged(&spirv, &[rule], false).1);
    assert_eq!(fails, [false, false, false, true, true, true]);
}

#[test]
fn an_allowed_use_of_a_value_hides_no_other() {
    let spirv = spirv("uint x; data[global] = x;\ndata[512 + global] = x;", true, "-g");
    assert_eq!(
        judged(&spirv, &["uninitialised:a.comp:1"], false).0,
        ["warning: uninitialised", "error: uninitialised"]
    );
}

#[test]
fn a_flood_of_warnings_hides_no_error() {
    let spirv = spirv(
        &("if (global == 0) {".to_owned() + &"data[1024] = 1;\n".repeat(1010) + "} data[0] = global;"),
        true,
        "-g",
    );
    let (lines, fails) = judged(&spirv, &["out-of-bounds"], false);
    assert_eq!((lines.len(), &*lines[1000], fails), (1002, "error: race", true));
}

#[test]
fn robust_access_defines_only_what_passes_the_end_of_a_binding() {
    let kinds = |source: &str| judged(&spirv(source, true, "-g0"), &[], true).0;
    let weights = "layout(binding = 1) uniform Weights { uvec4 w[4]; uint after; }; main:";
    for source in [
        "data[1000 + global] = 1;",
        "data[global] = data[-1 - int(global)];",
        "atomicAdd(data[1024], 1);",
        &format!("{weights} data[global] = w[256 + local].x;"),
    ] {
        assert_eq!(kinds(source), ["warning: out of bounds"], "{source}");
    }
    for source in [
        "shared uint tile[64]; main: tile[local + 1] = 1;",
        "uint own[4]; own[local] = 1;",
        &format!("{weights} data[global] = w[local % 5].x;"),
        "layout(push_constant) uniform Push { uint few[2]; }; main: data[global] = few[local];",
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Word { uint value; }; main: Word far = Word(uint64_t(1 << 20)); far.value = 1;",
    ] {
        assert_eq!(kinds(source), ["error: out of bounds"], "{source}");
    }
    let both = format!("{weights} data[global] = w[local == 0 ? 1000 : 4].x;");
    assert_eq!(kinds(&both), ["warning: out of bounds", "error: out of bounds"]);
}

#[test]
fn an_allowed_value_hides_no_other_that_it_is_combined_with() {
    for sum in ["1 / data[global] + never", "never + 1 / data[global]"] {
        let spirv = spirv(&format!("main: uint never; data[global] = {sum};"), true, "-g");
        assert_eq!(judged(&spirv, &["undefined-arithmetic"], false), (vec!["error: uninitialised".into()], true));
    }
}
