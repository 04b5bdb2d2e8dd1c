//! Carries messages between processes, over Unix sockets.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, LazyLock, Mutex};

use super::post::{Message, to_bytes, to_words};
use crate::spawn;

/// An abstract name is no file, and goes with its process.
#[cfg(target_os = "linux")]
fn address(process: u64) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("busbw-stand-in-{process:x}"))
}

#[cfg(not(target_os = "linux"))]
fn address(_process: u64) -> io::Result<SocketAddr> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The number at which this process listens.
pub fn this_process() -> u64 {
    static NUMBER: LazyLock<u64> = LazyLock::new(|| {
        let number = fastrand::u64(..) ^ u64::from(std::process::id());
        let listener = address(number).and_then(|address| UnixListener::bind_addr(&address));
        let listener = listener.expect("the process cannot listen");
        spawn(move || {
            for mut connection in listener.incoming().map(Result::unwrap) {
                spawn(move || while receive(&mut connection).map(Message::deliver).is_ok() {});
            }
        });
        number
    });
    *NUMBER
}

fn receive(connection: &mut UnixStream) -> io::Result<Message> {
    let mut header = [0; 6 * size_of::<u64>()];
    connection.read_exact(&mut header)?;
    let [route @ .., lands_at, bytes]: [u64; 6] = to_words(&header).try_into().unwrap();
    let mut data = vec![0; bytes as usize];
    connection.read_exact(&mut data)?;
    Ok(Message { route, lands_at: (lands_at != 0).then_some(lands_at as usize), data })
}

/// A message to a process that has died is lost, so its peers hang as real ones often do.
pub fn send(process: u64, message: &Message) {
    static CONNECTIONS: Mutex<BTreeMap<u64, Option<Arc<Mutex<UnixStream>>>>> =
        Mutex::new(BTreeMap::new());
    let connect = || {
        let connection = address(process).and_then(|address| UnixStream::connect_addr(&address));
        Some(Arc::new(Mutex::new(connection.ok()?)))
    };
    let connection = CONNECTIONS.lock().unwrap().entry(process).or_insert_with(connect).clone();
    let Some(connection) = connection else { return };
    let Message { route, lands_at, data } = message;
    let rest = [lands_at.unwrap_or(0) as u64, data.len() as u64];
    let frame = [&to_bytes(route)[..], &to_bytes(&rest), data].concat();
    let _ = connection.lock().unwrap().write_all(&frame);
}
