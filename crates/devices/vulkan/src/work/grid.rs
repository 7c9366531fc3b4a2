//! Cutting a grid into dispatches.

/// The dispatch that starts at `origin`: within the `limits`, and of at most `most` workgroups. It takes whole rows or
/// whole layers if more than one, so the dispatches follow each other in the order of their workgroups.
pub fn next_part(counts: [u32; 3], origin: [u32; 3], limits: [u32; 3], most: u64) -> [u32; 3] {
    let (mut part, mut room) = ([1; 3], most);
    for axis in 0..3 {
        part[axis] = (counts[axis] - origin[axis]).min(limits[axis]).min(room.try_into().unwrap_or(u32::MAX));
        if part[axis] < counts[axis] {
            break;
        }
        room /= u64::from(part[axis]);
    }
    part
}

/// Where the next dispatch starts, if there is one.
pub fn after(counts: [u32; 3], mut origin: [u32; 3], part: [u32; 3]) -> Option<[u32; 3]> {
    for axis in 0..3 {
        origin[axis] += part[axis];
        if origin[axis] < counts[axis] {
            return Some(origin);
        }
        origin[axis] = 0;
    }
    None
}

pub fn volume(counts: [u32; 3]) -> f64 {
    counts.map(f64::from).iter().product()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_have_each_workgroup_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [counts, limits] = [(); 2].map(|()| [(); 3].map(|()| random.u32(1..7)));
            let (mut next, mut done) = (Some([0; 3]), 0);
            while let Some(origin @ [x, y, z]) = next {
                let most = random.u64(1..60);
                let part = next_part(counts, origin, limits, most);
                assert_eq!(x + counts[0] * (y + counts[1] * z), done);
                assert!(volume(part) <= most as f64);
                assert!((0..3).all(|axis| part[axis] <= limits[axis].min(counts[axis] - origin[axis])));
                (next, done) = (after(counts, origin, part), done + volume(part) as u32);
            }
            assert_eq!(done, volume(counts) as u32);
        }
    }
}
