use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{assert_mentions, config_map, read, read_error, read_names, text_source};
use crate::manifest::budget::Budget;
use crate::manifest::limits::{MAX_INPUT_BYTES, MIB};
use crate::manifest::{Source, download};

/// A folder in which each file holds a ConfigMap whose name is the file's path.
fn folder_with(files: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in files {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, config_map(file)).unwrap();
    }
    folder
}

fn path(path: impl AsRef<Path>) -> Source {
    Source::Path(path.as_ref().into())
}

/// Answers one request with `response`, then sends `endless` until the client hangs up. Returns a URL with secrets.
async fn serve(response: String, endless: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://me:hunter2@{}/app.yaml?token=hunter2", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut request = BufReader::new(&mut stream).lines();
        while request.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        stream.write_all(response.as_bytes()).await.unwrap();
        while !endless.is_empty() && stream.write_all(endless).await.is_ok() {}
    });
    url
}

#[test]
fn an_argument_is_stdin_a_url_or_a_path() {
    std::assert_matches!("-".parse(), Ok(Source::Stdin));
    for url in ["http://example.test/a", "HTTPS://example.test/a"] {
        std::assert_matches!(url.parse(), Ok(Source::Url(parsed)) if parsed == url);
    }
    for file in ["./-", "http.yaml", "a/http://b"] {
        std::assert_matches!(file.parse(), Ok(Source::Path(parsed)) if parsed == Path::new(file));
    }
}

#[tokio::test]
async fn sources_are_read_in_the_order_given_and_folders_in_path_order() {
    let folder = folder_with(&["b c.YML", "a/z.json", "a.yaml", "d.yaml/e.Yaml", "notes.txt"]);
    let sources = [path(folder.path().join("notes.txt")), path(&folder), text_source(&config_map("last"))];
    assert_eq!(read_names(&sources).await, ["notes.txt", "a.yaml", "a/z.json", "b c.YML", "d.yaml/e.Yaml", "last"]);
}

#[tokio::test]
async fn a_missing_file_or_a_folder_without_manifests_is_an_error() {
    let folder = folder_with(&["notes.txt"]);
    assert_mentions(&read_error(path(&folder)).await, &[folder.path().to_str().unwrap(), "no .yaml"]);
    assert_mentions(&read_error(path(folder.path().join("gone.yaml"))).await, &["gone.yaml", "cannot be read"]);
}

#[tokio::test]
async fn utf_16_is_read_and_other_encodings_are_named() {
    let folder = TempDir::new().unwrap();
    let saved = |bytes: Vec<u8>| {
        fs::write(folder.path().join("app.yaml"), bytes).unwrap();
        path(&folder)
    };
    let marked = format!("\u{feff}{}", config_map("café"));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(read_names(&[saved(marked.encode_utf16().flat_map(order).collect())]).await, ["café"]);
    }
    let unmarked = config_map("a").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_mentions(&read_error(saved(unmarked)).await, &["app.yaml:1:", "UTF-16"]);
    assert_mentions(&read_error(saved(b"a: 1\nb: caf\xe9\n".to_vec())).await, &["app.yaml:2:", "not valid UTF-8"]);
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::{assert_mentions, folder_with, path, read_error, read_names};

    #[tokio::test]
    async fn linked_folders_are_followed() {
        let folder = folder_with(&["app/a.yaml", "base/b.yaml"]);
        symlink("../base", folder.path().join("app/common")).unwrap();
        symlink("app", folder.path().join("current")).unwrap();
        assert_eq!(read_names(&[path(folder.path().join("current"))]).await, ["app/a.yaml", "base/b.yaml"]);
    }

    #[tokio::test]
    async fn a_mounted_config_map_is_read_once() {
        let folder = folder_with(&["..2026_01_01/a.yaml"]);
        symlink("..2026_01_01", folder.path().join("..data")).unwrap();
        symlink("..data/a.yaml", folder.path().join("a.yaml")).unwrap();
        for root in [path(&folder), path(folder.path().join("..data"))] {
            assert_eq!(read_names(&[root]).await, ["..2026_01_01/a.yaml"]);
        }
    }

    #[tokio::test]
    async fn a_broken_link_is_never_skipped() {
        for (link, target, cause) in [
            ("b.yaml", "gone.yaml", "does not exist"),
            ("base", "../gone", "does not exist"),
            ("again", ".", "loop"),
            ("itself.yaml", "itself.yaml", "cannot be read"),
        ] {
            let folder = folder_with(&["a.yaml"]);
            symlink(target, folder.path().join(link)).unwrap();
            assert_mentions(&read_error(path(&folder)).await, &[link, cause]);
        }
    }

    #[tokio::test]
    async fn a_special_file_in_a_folder_is_not_opened() {
        let folder = folder_with(&["a.yaml"]);
        let _socket = UnixListener::bind(folder.path().join("b.yaml")).unwrap();
        assert_mentions(&read_error(path(&folder)).await, &["b.yaml", "not a regular file"]);
    }
}

#[tokio::test]
async fn a_url_is_fetched_and_named_without_its_secrets() {
    let url = serve(format!("HTTP/1.1 200 OK\r\n\r\n{}", config_map("a")), b"").await;
    // Spawned, to prove that the future can move between threads.
    let documents = tokio::spawn(async { read(&[Source::Url(url)]).await }).await.unwrap().unwrap();
    let origin = documents[0].origin.to_string();
    assert!(origin.starts_with("http://127.0.0.1:") && origin.ends_with("/app.yaml:1"), "{origin}");
}

#[tokio::test]
async fn a_failed_download_is_an_error_without_the_urls_secrets() {
    let answer = |head: &str| serve(format!("HTTP/1.1 {head}\r\n\r\n{}", config_map("a")), b"");
    for (url, cause) in [
        (answer("404 Not Found").await, "404"),
        (answer("200 OK\r\nContent-Length: 999").await, "cannot be fetched"),
        (answer("200 OK\r\nContent-Length: 999999999").await, "256 MiB"),
        (serve(String::new(), b"").await, "closed"),
        ("http://me:hunter2/@127.0.0.1/".to_owned(), "malformed"),
    ] {
        let message = read_error(Source::Url(url)).await;
        assert_mentions(&message, &[cause]);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn an_endless_download_is_cut_off() {
    let url = serve("HTTP/1.1 200 OK\r\n\r\n".to_owned(), &[b'#'; 4096]).await;
    let budget = Budget::default();
    budget.spend_input(MAX_INPUT_BYTES - MIB).unwrap();
    assert_mentions(&download::get(&url, &budget).await.map(drop).unwrap_err().to_string(), &["256 MiB"]);
}

#[test]
fn debug_shows_no_value_and_no_credential() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}";
    let urls = ["https://me:hunter2@example.com/a.yaml", "https://example.com/a?token=hunter2", "http://me:hunter2@["];
    let sources = urls.map(|url| url.parse::<Source>().unwrap());
    let shown = format!("{sources:#?} {:?} {:?}", text_source(secret), crate::manifest::parse("input", secret));
    assert!(!shown.contains("hunter2") && shown.contains("https://example.com/a.yaml"), "{shown}");
}
