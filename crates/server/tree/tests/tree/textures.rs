//! The commands `texture` and `sampler`, and what runs make of them.

use libc::EINVAL;

use crate::support::*;

/// Buffer 0 takes its results, and buffer 2 is its image: 8, 24, 40 and 56, and then a level of 100 and 200.
fn sampling() -> Shell {
    let module = glsl(
        "layout(binding = 0) buffer R { int r[]; };
        layout(binding = 1) uniform texture2D picture;
        layout(binding = 2) uniform sampler how;
        void main() {
            for (int i = 0; i < 3; i++) r[i] = int(round(255 * textureLod(sampler2D(picture, how), vec2(i * 0.5), 0).r));
        }",
    );
    let sh = Shell::ready(&module, &[0; 3]);
    sh.ok("ctl", "n b\ns 0 0 3\nb 2 0 0 1");
    sh.put("2/buffer", &[8, 24, 40, 56, 100, 200]).unwrap();
    sh
}

fn samples(sh: &Shell) -> Vec<i32> {
    sh.ok("1/ctl", "r main");
    sh.words("0/buffer")
}

#[test]
fn each_run_takes_the_texture_and_the_sampler_as_they_are() {
    let sh = sampling();
    sh.ok("2/ctl", "texture r8unorm 4 1 levels 2");
    assert_eq!((sh.value("2/info", "texture"), samples(&sh)), ("r8unorm 4 1 levels 2".into(), vec![8, 32, 56]));
    sh.ok("ctl", "sampler 0 0 2 repeat");
    assert_eq!(samples(&sh), [32, 32, 32]);
    assert!(sh.cat("desc").contains("2 mag=linear min=linear mipmap=linear u=repeat"));
    sh.ok("ctl", "sampler 0 0 2\nb 2 0 0 1 level 1");
    assert_eq!(samples(&sh), [100, 150, 200]);
    sh.ok("ctl", "b 2 0 0 1");
    sh.ok("2/ctl", "texture rg8unorm 3 1");
    assert_eq!(samples(&sh), [8, 40, 100]);
    assert!(sh.cat("1/info").contains("image texture_2d<f32>\n"));
}

#[test]
fn a_misfit_says_why() {
    let sh = sampling();
    fails_with(sh.echo("1/ctl", "r main"), EINVAL, "'texture FORMAT WIDTH HEIGHT' makes it one");
    fails_with(sh.echo("2/ctl", "texture bc3-rgba-unorm 4 4"), EINVAL, "BC is not supported");
    fails_with(sh.echo("ctl", "sampler 0 0 2 cubic"), EINVAL, "nearest, linear");
    fails_with(sh.echo("ctl", "sampler 0 0 3"), EINVAL, "no binding 3");
    sh.ok("2/ctl", "texture r8uint 4");
    fails_with(sh.echo("1/ctl", "r main"), EINVAL, "its texels are u32");
    fails_with(sh.echo("ctl", "b 2 0 0 1 level 1"), EINVAL, "no 1 levels from level 1 on");
    sh.ok("2/ctl", "texture r8unorm 6");
    sh.put("2/buffer", &[1]).unwrap();
    fails_with(sh.echo("1/ctl", "r main"), EINVAL, "needs 6 bytes, and the buffer has 1");
}

#[test]
fn a_window_on_a_texture_is_one() {
    let sh = sampling();
    sh.ok("2/ctl", "texture r8unorm 4");
    let window = sh.window(6, sh.resident(2, "")).unwrap();
    sh.ok("ctl", &format!("b {} 0 0 1", window.trim()));
    assert_eq!(samples(&sh), [8, 32, 56]);
}
