//! Files are written all at once or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use millstream_io::{Error, files};

fn names(folder: &Path, extension: &str) -> Vec<PathBuf> {
    folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

#[test]
fn a_failed_write_leaves_the_old_file_and_clears_up_after_killed_ones() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("out");
    files::write(&path, b"old").unwrap();
    fs::write(home.path().join(".millstream-killed.partial"), b"half").unwrap();
    fs::write(home.path().join(".millstream-begun.partial"), b"").unwrap();
    let failure = files::write_with(&path, |out| {
        out.write_all(&[0; 5 << 20]).unwrap();
        // A second writer must leave this one's file alone.
        files::write_with(&path, |_| Err(Error::file(&path, "stopped"))).unwrap_err();
        assert_eq!(names(home.path(), "partial").len(), 1);
        Err(Error::file(&path, "stopped"))
    });
    assert!(failure.is_err());
    assert_eq!((fs::read(&path).unwrap(), home.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}
