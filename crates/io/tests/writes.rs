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

#[test]
fn a_loop_of_links_is_refused_and_left_as_it_is() {
    let home = tempfile::tempdir().unwrap();
    let [one, other] = ["one", "other"].map(|name| home.path().join(name));
    std::os::unix::fs::symlink(&one, &other).unwrap();
    std::os::unix::fs::symlink(&other, &one).unwrap();
    for error in [files::check_folder(&one), files::write(&one, b"new")].map(Result::unwrap_err) {
        assert!(error.to_string().contains("form a loop"), "{error}");
    }
    assert!(one.is_symlink() && other.is_symlink());
}

#[test]
fn an_open_file_is_written_from_where_it_stands() {
    use std::os::fd::AsRawFd;
    let home = tempfile::tempdir().unwrap();
    let (log, link) = (home.path().join("log"), home.path().join("link"));
    fs::write(&log, "old").unwrap();
    let open = fs::File::options().append(true).open(&log).unwrap();
    let name = PathBuf::from(format!("/dev/fd/{}", open.as_raw_fd()));
    std::os::unix::fs::symlink(&name, &link).unwrap();
    files::write(&name, b", new").unwrap();
    files::write(&link, b", newer").unwrap();
    assert_eq!(fs::read_to_string(&log).unwrap(), "old, new, newer");
    assert!(files::is_stream(&link) && !files::is_stream(&log));
}

#[test]
fn a_mapped_file_may_be_replaced_but_not_changed() {
    const LENGTH: usize = 1 << 18;
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("mapped");
    let mapped = || files::write(&path, &[7; LENGTH]).and_then(|()| files::Mapped::open(&path)).unwrap();

    let replaced = mapped();
    files::write(&path, b"other").unwrap();
    assert!(replaced.check().is_ok() && replaced[LENGTH - 1] == 7);

    let overwritten = mapped();
    let time = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, [8; LENGTH]).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
    assert!(matches!(overwritten.check(), Err(Error::Changed { .. })));

    let cut = mapped();
    fs::write(&path, b"short").unwrap();
    assert_eq!(std::hint::black_box(&cut)[LENGTH - 1], 0);
    assert!(cut.check().unwrap_err().to_string().contains("renaming"));
}
