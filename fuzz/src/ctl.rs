//! Commands and file operations on a tree.
//!
//! A record is a line `VERB PATH NUMBER`, and then data. The verbs are `>` to replace, `w` to write at an offset through
//! a file that stays open, `x` to close that, `r` to read, `t` to truncate, and `l` to list. `$m` as the data is a module.
//! `$0` to `$9`, in the data or as the number, are the addresses and handles that replies have given; bob's come first.

use std::collections::HashMap;
use std::sync::LazyLock;

use gpufs_library::client::Client;
use gpufs_wire::{Cancel, File, OpenMode, Result};

use crate::mutator::{join, records};
use crate::world::{MOMENT, World, addresses_in, cancel_after, check_error, check_text};
use crate::{Mutator, Target, shaders};

pub const TARGET: Target = Target { run, seeds, mutate };

static MODULE: LazyLock<[Vec<u8>; 1]> = LazyLock::new(|| {
    shaders::glsl(["#extension GL_EXT_debug_printf: require
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const int COUNT = 2;
        layout(constant_id = 2) const float GAIN = 1.5;
        layout(constant_id = 3) const bool LOUD = false;
        struct Light { vec3 pos; mat2 turn; };
        layout(binding = 0) buffer Data { float v[]; };
        layout(binding = 1) buffer Many { uint count; } many[2];
        layout(push_constant) uniform Push { int turns; double scale; Light lights[2]; };
        shared float kept[COUNT];
        void main() {
            for (int i = 0; i != turns; i++) kept[i % COUNT] = v[i] * GAIN + lights[i & 1].turn[1].x;
            v[gl_GlobalInvocationID.x] = float(scale) + kept[0];
            if (LOUD) debugPrintfEXT(\"%u\", atomicAdd(many[turns].count, 1));
        }"])
});

/// A bar ends a record, a colon ends its first line, and a comma ends any other.
const SESSIONS: [&str; 9] = [
    "w ctl 0:n b,n b 1K,n b 0x100 host|> 0/buffer 0:hello|w 1/buffer 1020:four|t 0/buffer 9|r 0/buffer 2|r 0/info 0\
     |w 0/ctl 0:size 64,name first|l named 0|r named/first/info 0|w ctl 0:d 0,d 2|l / 0|r info 0|r stats 0|r error 0",
    "w ctl 0:n b 1K,n s,n p 2,s 0 0 2,b 0 0 0 0,b 0 0 0 1[0] 256 16,b 0 0 0 1[1] 512 4|> 1/shader 0:$m\
     |w 1/ctl 0:spec LOUD true,b 0,c,set turns 1,r main 2 1 1|r 1/log 0|w 1/ctl 0:r main @0 4,kernel main|r desc 0\
     |w ctl 0:b -1 0 0 0,stop 1,d p 0|r 1/info 0",
    "w ctl 0:n s|w 0/ctl 0:spec 2 0x3f800000,subgroup 32|> 0/shader 0:$m|w 0/ctl 0:spec COUNT 5,spec 0 4,spec GAIN 1e3\
     |w 0/ctl 0:set lights[1].pos 1 2 3,set lights[0].turn[1].y -1,set scale 0.5|r 0/push 0|w 0/push 8:abcd|r 0/info 0",
    "w ctl 0:n s|> 0/shader 0:OpCapability Shader,OpMemoryModel Logical GLSL450,OpEntryPoint GLCompute %1 \"main\",\
     OpExecutionMode %1 LocalSize 1 1 1,%2 = OpTypeVoid,%3 = OpTypeFunction %2,%1 = OpFunction %2 None %3,\
     %4 = OpLabel,OpReturn,OpFunctionEnd|w 0/ctl 0:c,r main|r 0/text 0|t 0/shader 30|w 0/ctl 0:c|r 0/log 0",
    "w ctl 0:n b 4K host|w 0/ctl 0:name mine,resident bob eve|w ctl 0:lookup mine,n x 256 $4 $5|w bus $4:data\
     |w bus $5:1234|r bus $4|r 1/info 0|w 1/buffer 8:more|w 0/ctl 0:evict|r 1/buffer 0|w 1/ctl 0:wait 1 0",
    "w ctl 0:lookup bob/gift|w ctl 0:n x 16 $2 $3|> 0/marker 0:7|w 0/ctl 0:wait eq 7,wait lt 8 1,wait ne 0,wait ge 9 1\
     |w ctl 0:lookup bob/secret|w ctl 0:n x 16 $0 $1|w bus $0:mine|w bus $1:12345678|r bus $0|r 0/marker 0",
    "w ctl 0:n b,n b 16|w 0/ctl 0:image 2 2 r8g8b8|r 0/image 0|w 1/ctl 0:image 3 1 k1\
     |w 1/image 0:         k8           0           0           2           2 ab|w 1/image 62:cd|t 1/image 0|r 1/info 0",
    "w ctl 0:autofree,n q 4,n b,n p 1|w 0/queue 0:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\
     |r 0/info 0|w ctl 0:stop 0|x ctl 0|l / 0|> ctl 0:n q|r ctl 0",
    "w ctl 0:n b 31M,n b|w 1/buffer 1048000:far|w 0/ctl 0:size 1G|w ctl 0:n p 64,s 0 63 4096,n q 1024,n q,n q,n q",
];

fn run(input: &[u8]) {
    thread_local!(static WORLD: World = World::interpreting());
    WORLD.with(|world| {
        world.visit(|ann| {
            let device = ["cpu", "check"][input.len() % 2];
            let client = Client::embedded(ann.root(device).unwrap());
            let mut shell = Shell { client, held: HashMap::new(), addresses: world.addresses.clone() };
            for record in records(input) {
                _ = shell.perform(record).inspect_err(check_error);
            }
        });
    });
}

struct Shell {
    client: Client,
    held: HashMap<String, Box<dyn File>>,
    addresses: Vec<u64>,
}

/// A record's first line, with its newline, and its data.
fn split(record: &[u8]) -> (&[u8], &[u8]) {
    record.split_at(record.iter().position(|&byte| byte == b'\n').map_or(record.len(), |end| end + 1))
}

impl Shell {
    fn perform(&mut self, record: &[u8]) -> Result<()> {
        let record = self.expand(record);
        let (line, data) = split(&record);
        let (line, data) = (String::from_utf8_lossy(line), if data == b"$m" { &MODULE[0] } else { data });
        let [verb, path, number, ..] = Vec::from_iter(line.split_whitespace())[..] else { return Ok(()) };
        let (number, cancel) = (number.parse().unwrap_or(0), cancel_after(MOMENT));
        let open = |read, write, truncate| self.client.open(path, OpenMode { read, write, truncate });
        match verb {
            ">" => open(false, true, true)?.write(0, data, &cancel),
            "w" => {
                let file = self.held.remove(path).map_or_else(|| open(true, true, false), Ok)?;
                let outcome = self.write(&*file, path, number, data, &cancel);
                self.held.insert(path.into(), file);
                outcome
            }
            "x" => self.held.remove(path).map_or(Ok(()), |file| file.finish(&cancel)),
            "t" => self.client.walk(path)?.truncate(number),
            "l" => self.client.list(path).map(|entries| entries.iter().for_each(|entry| check_text(&entry.name))),
            _ => {
                let (stat, mut bytes) = (self.client.walk(path)?.stat()?, [0; 4096]);
                let count = open(true, false, false)?.read(number, &mut bytes, &cancel)?;
                // Assembly text keeps a module's strings as they are.
                if !stat.kind.is_data() && stat.name != "text" {
                    check_text(&String::from_utf8_lossy(&bytes[..count]));
                }
                Ok(())
            }
        }
    }

    fn write(&mut self, file: &dyn File, path: &str, offset: u64, data: &[u8], cancel: &Cancel) -> Result<()> {
        let read = || {
            let mut bytes = vec![0; data.len()];
            file.read(offset, &mut bytes, &Cancel::new()).map(|count| bytes[..count].to_vec())
        };
        if path.ends_with("ctl") {
            let outcome = file.write(offset, data, cancel);
            // A read may run a line that was held, and that too must be cancelled in time.
            file.read(0, &mut [], cancel)?;
            let replies = String::from_utf8(file.take_replies(Ok(()))?).unwrap();
            check_text(&replies);
            self.addresses.extend(addresses_in(&replies));
            outcome
        } else if ["buffer", "shader", "push"].iter().any(|name| path.ends_with(name)) {
            let before = read();
            let outcome = file.write(offset, data, cancel);
            match outcome {
                Ok(()) => assert!(data.is_empty() || read().as_deref() == Ok(data), "{path} lost a write"),
                Err(_) => assert!(read() == before, "a failed write changed {path}"),
            }
            outcome
        } else {
            file.write(offset, data, cancel)
        }
    }

    fn expand(&self, record: &[u8]) -> Vec<u8> {
        let mut parts = record.split(|&byte| byte == b'$');
        let mut expanded = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            match part.first().and_then(|digit| self.addresses.get(usize::from(digit.wrapping_sub(b'0')))) {
                Some(address) => expanded.extend(address.to_string().bytes().chain(part[1..].iter().copied())),
                None => expanded.extend(b"$".iter().chain(part)),
            }
        }
        expanded
    }
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let seed = |session: &str| join(session.split('|').map(|record| record.replace([':', ','], "\n").into_bytes()));
    // A record of one byte does nothing, but the length of the input chooses the device.
    SESSIONS.into_iter().flat_map(|session| [seed(session), seed(&format!("{session}| "))]).collect()
}

fn mutate(input: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    mutator.record(input, |mutator, record, donor| {
        let ((line, data), (donor_line, donor_data)) = (split(record), split(donor));
        let (mut line, mut data) = (line.to_vec(), data.to_vec());
        if data.is_empty() || mutator.one_in(4) {
            mutator.text(&mut line, donor_line);
        } else if mutator.one_in(4) {
            let lines = |data: &[u8]| Vec::from_iter(data.split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
            let mut own = lines(&data);
            mutator.rearrange(&mut own, &lines(donor_data));
            data = own.join(&b'\n');
        } else {
            mutator.text(&mut data, donor_data);
        }
        *record = [line, data].concat();
    })
}
