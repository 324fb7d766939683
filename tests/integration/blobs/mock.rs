//! A scripted store on loopback, which records what it is asked.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub struct Call {
    /// The method and the target, decoded.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
}

impl Call {
    pub fn is_listing(&self) -> bool {
        self.line.starts_with("GET") && self.line.contains('?')
    }

    /// Answers a ranged GET of one of the objects that `blob` is cut into.
    pub fn range_of(&self, blob: &[u8]) -> Vec<u8> {
        let object = blob.chunks(super::OBJECT).nth(self.line.rsplit_once('.').unwrap().1.parse().unwrap()).unwrap();
        let (first, last) = self.headers["range"].strip_prefix("bytes=").unwrap().split_once('-').unwrap();
        let header = format!("content-range: bytes {first}-{last}/{}\r\n", object.len());
        answer(206, &header, &object[first.parse().unwrap()..=last.parse().unwrap()])
    }
}

pub fn answer(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let always = "connection: close\r\netag: \"1\"\r\nlast-modified: Tue, 14 Nov 2023 22:13:20 GMT";
    let head = format!("HTTP/1.1 {status} X\r\n{always}\r\ncontent-length: {}\r\n{headers}\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

pub fn listing(keys: &[&str], more: &str) -> Vec<u8> {
    let rest = "<Size>1</Size><LastModified>2023-11-14T22:13:20Z</LastModified>";
    let entries = keys.iter().map(|key| format!("<Contents><Key>{key}</Key>{rest}</Contents>")).collect::<Vec<_>>();
    answer(200, "", format!("<ListBucketResult>{}{more}</ListBucketResult>", entries.concat()))
}

pub struct Mock {
    pub endpoint: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    /// `script` gives the bytes to send before the connection is closed.
    pub fn new(script: impl Fn(&Call) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), calls: Arc::default() };
        let shared = Arc::new((script, mock.calls.clone()));
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    let call = receive(&connection)?;
                    shared.1.lock().push(call.clone());
                    connection.write_all(&shared.0(&call))
                });
            }
        });
        mock
    }

    /// The calls since the last time.
    pub fn calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock())
    }

    /// The object's number and the range of each GET since the last time.
    pub fn ranges(&self) -> Vec<String> {
        let shown =
            |call: &Call| Some(format!("{} {}", call.line.rsplit_once('.')?.1, &call.headers.get("range")?[6..]));
        self.calls().iter().filter_map(shown).collect()
    }
}

fn receive(connection: &TcpStream) -> io::Result<Call> {
    let mut reader = BufReader::new(connection);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (line, headers) = head.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers = headers.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let line = percent_decode_str(line.trim_end_matches(" HTTP/1.1")).decode_utf8_lossy().into();
    Ok(Call { line, headers, body: body.into() })
}
