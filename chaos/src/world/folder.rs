//! The folder of a machine's sealed files, in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use creatura_ledger::Timestamp;
use creatura_ledger::files::{FileStore, Folder};

use crate::fault::{Defect, Fault};
use crate::world::World;

type Listing = BTreeMap<String, (Arc<Vec<u8>>, Timestamp)>;

#[derive(Clone, Default)]
pub(super) struct Files {
    present: Listing,
    synced: Listing,
    fresh: u64,
}

impl Files {
    pub(super) fn crash(&mut self) {
        self.present.clone_from(&self.synced);
    }
}

#[derive(Clone)]
struct InMemory {
    world: World,
    me: usize,
}

impl World {
    pub(crate) fn file_store(&self, me: usize) -> Arc<FileStore> {
        Arc::new(FileStore::on(InMemory { world: self.clone(), me }))
    }
}

impl InMemory {
    fn with<T>(&self, work: impl FnOnce(&mut Files) -> Option<T>) -> io::Result<T> {
        let machine = &mut self.world.lock().machines[self.me];
        let files = machine.powered.then_some(&mut machine.disk.files);
        Ok(files.and_then(work).ok_or(io::ErrorKind::NotFound)?)
    }

    fn write_at(&self, name: &str, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let time = self.world.lock().clock(self.me);
        if self.world.with(|state| state.machines[self.me].disk.is_full) {
            self.world.lock().strike(Fault::FullDisk);
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.with(|files| {
            let (content, written) = files.present.entry(name.to_owned()).or_default();
            let (content, end) = (Arc::make_mut(content), offset + bytes.len());
            content.resize(end.max(content.len()), 0);
            content[offset..end].copy_from_slice(bytes);
            *written = time;
            Some(())
        })
    }
}

impl fmt::Debug for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the files of machine {}", self.me)
    }
}

impl Folder for InMemory {
    fn names(&self) -> Vec<String> {
        self.with(|files| Some(files.present.keys().cloned().collect())).unwrap_or_default()
    }

    fn stat(&self, name: &str) -> Option<(u64, Timestamp)> {
        self.with(|files| files.present.get(name).map(|it| (it.0.len() as u64, it.1))).ok()
    }

    fn reader(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let rest =
            self.with(|files| Some(files.present.get(name)?.0.get(offset as usize..)?.to_vec()));
        Ok(Box::new(io::Cursor::new(rest?)))
    }

    fn writer(&self, name: &str, offset: u64) -> io::Result<Box<dyn Write + Send>> {
        self.write_at(name, 0, &[])?;
        Ok(Box::new(Writer(self.clone(), name.to_owned(), offset as usize)))
    }

    fn fresh(&self, suffix: &str) -> io::Result<String> {
        let name = self.with(|files| {
            files.fresh += 1;
            Some(format!("{}{suffix}", files.fresh))
        })?;
        self.write_at(&name, 0, &[]).map(|()| name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.with(|files| {
            files.present.remove(from).map(|it| _ = files.present.insert(to.into(), it))
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.with(|files| files.present.remove(name).map(drop))
    }

    fn sync(&self) -> io::Result<()> {
        if self.world.lock().has(Defect::HastyFolder) {
            return Ok(());
        }
        self.with(|files| {
            files.synced.clone_from(&files.present);
            Some(())
        })
    }
}

/// A file's folder, its name, and where the next bytes go.
struct Writer(InMemory, String, usize);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_at(&self.1, self.2, bytes)?;
        self.2 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
