//! Keeps machine code on disk. It may be deleted at any time, and no failure here fails a compile.
//!
//! An entry is a file with the lengths of the key and of the value, their CRC-32, and then the two. Its name is only a
//! hash of the key: the key itself is compared, so no shader can be mistaken for another.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use findshlibs::{Avma, Segment, SharedLibrary, TargetSharedLibrary};

const MAX_BYTES: u64 = 256 << 20;
/// The folder is measured each time that about this share of its limit has been written.
const TRIMS: u64 = 16;
/// An entry's time says when it was last used, to within this.
const TOUCH_AFTER: Duration = Duration::from_secs(3600);
const EXTENSION: &str = "kernel";

pub struct Cache {
    pub folder: PathBuf,
    build_id: Vec<u8>,
    max_bytes: u64,
}

/// `GPUFS_CACHE`, unless that is `none`; else in the user's cache folder.
pub fn default_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    match variable("GPUFS_CACHE") {
        Some(chosen) => Some(chosen).filter(|folder| folder != Path::new("none")),
        None => Some(variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("gpufs")),
    }
}

/// Entries are run as code, so nobody else may have had a hand in them.
fn is_ours(file: &fs::Metadata) -> bool {
    file.uid() == nix::unistd::geteuid().as_raw() && file.mode() & 0o022 == 0
}

pub fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if is_ours(&fs::metadata(folder)?) { Ok(()) } else { Err(io::Error::other("other users may write there")) }
}

/// The linker's hash of the program or library that this code is in.
fn build_id() -> Option<Vec<u8>> {
    let (here, mut found) = (Avma(build_id as *const () as usize), None);
    TargetSharedLibrary::each(|object| {
        if object.segments().any(|segment| segment.is_load() && segment.contains_avma(object, here)) {
            found = object.id().map(|id| id.as_bytes().to_vec());
        }
    });
    found
}

fn header(key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut crc = crc32fast::Hasher::new();
    [key, value].iter().for_each(|part| crc.update(part));
    [key.len() as u64, value.len() as u64, crc.finalize().into()].map(u64::to_le_bytes).concat()
}

impl Cache {
    pub fn open(folder: &Path) -> io::Result<Cache> {
        let build_id = build_id().ok_or_else(|| io::Error::other("gpufs was linked with no build id"))?;
        make_folder(folder)?;
        Ok(Cache { folder: std::path::absolute(folder)?, build_id, max_bytes: MAX_BYTES })
    }

    /// The key as this build has it, and its hash.
    fn own(&self, key: &[u8]) -> (Vec<u8>, u64) {
        let (key, mut hasher) = ([&self.build_id, key].concat(), DefaultHasher::new());
        hasher.write(&key);
        (key, hasher.finish())
    }

    fn path(&self, hash: u64) -> PathBuf {
        self.folder.join(format!("{hash:016x}.{EXTENSION}"))
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let (key, hash) = self.own(key);
        let mut file = File::open(self.path(hash)).ok()?;
        let about = file.metadata().ok().filter(|about| is_ours(about) && about.len() <= self.max_bytes)?;
        let mut bytes = Vec::with_capacity(about.len() as usize);
        file.read_to_end(&mut bytes).ok()?;
        let (found, rest) = bytes.split_first_chunk::<24>()?;
        let value = rest.strip_prefix(key.as_slice()).filter(|value| header(&key, value) == found)?;
        if about.modified().ok()?.elapsed().is_ok_and(|age| age > TOUCH_AFTER) {
            _ = file.set_modified(SystemTime::now());
        }
        Some(value.to_vec())
    }

    pub fn put(&self, key: &[u8], value: &[u8]) {
        let (key, hash) = self.own(key);
        let bytes = [&header(&key, value), &key, value].concat();
        let between_trims = self.max_bytes / TRIMS;
        if bytes.len() as u64 > between_trims {
            return;
        }
        // Readers see a whole entry or none. What a crash leaves behind is trimmed like an entry.
        let (prefix, suffix) = (format!("{hash:016x}-"), format!(".{EXTENSION}"));
        if let Ok(mut partial) = tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(&self.folder) {
            _ = partial.write_all(&bytes).map(|()| partial.persist(self.path(hash)));
        }
        // The hash serves as a throw of dice, so processes that each write one entry need no common count.
        if hash % between_trims < bytes.len() as u64 {
            _ = self.trim();
        }
    }

    /// Deletes the entries that were used longest ago, and no other file.
    fn trim(&self) -> io::Result<()> {
        let is_entry = |path: &PathBuf| {
            let stem = path.file_stem().and_then(|stem| stem.as_encoded_bytes().first_chunk::<16>());
            path.extension() == Some(EXTENSION.as_ref())
                && stem.is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
        };
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()).filter(is_entry);
        let mut entries: Vec<_> = paths.filter_map(|path| Some((fs::metadata(&path).ok()?, path))).collect();
        entries.sort_by_key(|(about, _)| about.modified().ok());
        let mut bytes = 0;
        for (about, path) in entries.iter().rev() {
            bytes += about.len();
            if bytes > self.max_bytes {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn cache() -> (tempfile::TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder.path().join("cache")).unwrap();
        (folder, cache)
    }

    #[test]
    fn any_damage_to_an_entry_makes_it_a_miss() {
        let (_folder, cache) = cache();
        cache.put(b"key", b"value");
        assert_eq!((cache.get(b"key"), cache.get(b"ke")), (Some(b"value".to_vec()), None));
        let path = cache.path(cache.own(b"key").1);
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get(b"key"), None);
            }
        }
        cache.put(b"key", b"anew");
        assert_eq!(cache.get(b"key").unwrap(), b"anew");
    }

    #[test]
    fn an_entry_of_another_build_or_key_is_a_miss_under_any_name() {
        let (_folder, cache) = cache();
        let other = Cache { build_id: b"other".to_vec(), folder: cache.folder.clone(), ..cache };
        other.put(b"key", b"value");
        cache.put(b"kez", b"value");
        for hash in [other.own(b"key").1, cache.own(b"kez").1] {
            fs::rename(cache.path(hash), cache.path(cache.own(b"key").1)).unwrap();
            assert_eq!(cache.get(b"key"), None);
        }
    }

    #[test]
    fn what_others_may_write_is_not_trusted() {
        let (_folder, cache) = cache();
        cache.put(b"key", b"value");
        fs::set_permissions(cache.path(cache.own(b"key").1), fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.get(b"key"), None);
        fs::set_permissions(&cache.folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Cache::open(&cache.folder).is_err());
    }

    #[test]
    fn the_oldest_entries_go_and_other_files_stay() {
        let (_folder, cache) = cache();
        let (cache, start) = (Cache { max_bytes: 32_000, ..cache }, SystemTime::now() - Duration::from_secs(1000));
        fs::write(cache.folder.join("mine.kernel"), [0; 50_000]).unwrap();
        for i in 0..250 {
            cache.put(&[i], &[0; 1000]);
            let entry = File::open(cache.path(cache.own(&[i]).1)).unwrap();
            entry.set_modified(start + Duration::from_secs(i.into())).unwrap();
        }
        let kept: Vec<_> = (0..250).filter(|i| cache.get(&[*i]).is_some()).collect();
        assert!((25..80).contains(&kept.len()) && kept.len() == usize::from(250 - kept[0]), "{kept:?}");
        assert!(cache.folder.join("mine.kernel").exists());
    }
}
