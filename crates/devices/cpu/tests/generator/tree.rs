//! A shader's text, in pieces that know whether it stays well defined without them.

use anyhow::Result;

#[derive(Clone)]
pub struct Node {
    head: String,
    children: Vec<Node>,
    tail: String,
    removable: bool,
}

impl Node {
    pub fn line(text: impl Into<String>) -> Self {
        Self::around(text, Vec::new(), "")
    }

    pub fn block(head: impl AsRef<str>, children: Vec<Node>) -> Self {
        Self::around(format!("{} {{", head.as_ref()).trim_start(), children, "}")
    }

    pub fn around(head: impl Into<String>, children: Vec<Node>, tail: impl Into<String>) -> Self {
        Self { head: head.into(), children, tail: tail.into(), removable: true }
    }

    /// Shrinking keeps it, though not its children.
    pub fn needed(self) -> Self {
        Self { removable: false, ..self }
    }

    fn write(&self, depth: usize, text: &mut String) {
        let lines =
            |part: &str| part.lines().map(|line| format!("{}{line}\n", "    ".repeat(depth))).collect::<String>();
        text.push_str(&lines(&self.head));
        self.children.iter().for_each(|child| child.write(depth + 1, text));
        text.push_str(&lines(&self.tail));
    }
}

pub fn text(nodes: &[Node]) -> String {
    let mut text = String::new();
    nodes.iter().for_each(|node| node.write(0, &mut text));
    text
}

/// Deletes whatever the shader still `fails` without, last and outermost first, asking at most `runs` times.
pub fn shrink(nodes: &mut Vec<Node>, mut runs: u32, mut fails: impl FnMut(&[Node]) -> Result<bool>) -> Result<()> {
    let (mut at, mut progress) = (0, false);
    while runs > 0 {
        let mut smaller = nodes.clone();
        if !remove(&mut smaller, &mut { at }) {
            if !progress {
                break;
            }
            (at, progress) = (0, false);
            continue;
        }
        runs -= 1;
        if fails(&smaller)? {
            (*nodes, progress) = (smaller, true);
        } else {
            at += 1;
        }
    }
    Ok(())
}

/// Removes the removable node that comes after `skip` others, if there is one.
fn remove(nodes: &mut Vec<Node>, skip: &mut usize) -> bool {
    for at in (0..nodes.len()).rev().filter(|&at| nodes[at].removable) {
        if *skip == 0 {
            nodes.remove(at);
            return true;
        }
        *skip -= 1;
    }
    nodes.iter_mut().rev().any(|node| remove(&mut node.children, skip))
}
