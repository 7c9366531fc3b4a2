// Every body pulls on every other. `kick` and `drift` take turns, and `expose` leaves their trails on a film.

struct Body { position: vec3f, mass: f32 }
struct Time { step: f32, softening: f32 }
struct View { side: u32, span: f32 }

@group(0) @binding(0) var<storage, read_write> bodies: array<Body>;
@group(0) @binding(1) var<storage, read_write> velocities: array<vec3f>;
@group(0) @binding(2) var<storage, read_write> film: array<array<atomic<u32>, 2>>;
@group(0) @binding(3) var<storage, read_write> pixels: array<u32>;
var<immediate> time: Time;
@group(0) @binding(4) var<uniform> view: View;

@compute @workgroup_size(64)
fn kick(@builtin(global_invocation_id) id: vec3u) {
    let here = bodies[id.x].position;
    var pull = vec3f();
    for (var other = 0u; other < arrayLength(&bodies); other++) {
        let towards = bodies[other].position - here;
        let nearness = inverseSqrt(dot(towards, towards) + time.softening * time.softening);
        pull += bodies[other].mass * nearness * nearness * nearness * towards;
    }
    velocities[id.x] += time.step * pull;
}

@compute @workgroup_size(64)
fn drift(@builtin(global_invocation_id) id: vec3u) {
    bodies[id.x].position += time.step * velocities[id.x];
}

// The film counts each galaxy's stars apart.
@compute @workgroup_size(64)
fn expose(@builtin(global_invocation_id) id: vec3u) {
    let at = (bodies[id.x].position.xy / view.span + 0.5) * f32(view.side);
    if all(at >= vec2f()) && all(at < vec2f(f32(view.side))) {
        atomicAdd(&film[u32(at.y) * view.side + u32(at.x)][2 * id.x / arrayLength(&bodies)], 1u);
    }
}

@compute @workgroup_size(64)
fn develop(@builtin(global_invocation_id) id: vec3u) {
    let stars = vec2f(f32(atomicLoad(&film[id.x][0])), f32(atomicLoad(&film[id.x][1])));
    let light = stars.x * vec3f(1.0, 0.5, 0.2) + stars.y * vec3f(0.2, 0.5, 1.0);
    pixels[id.x] = pack4x8unorm(vec4f(sqrt(1.0 - exp(-0.25 * light)), 1.0));
}
