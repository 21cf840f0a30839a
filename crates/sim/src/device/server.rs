//! The simulator's end of the sockets. The preload library's `preload.h` describes the messages.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use super::agents::ClientId;
use super::kernel::Kernel;
use super::record::{LONG, bytes_at, native_word};
use super::sys::{self, BATCH, Socket};
use super::sysfs::Sysfs;
use super::trace::Trace;
use crate::counters::Time;
use crate::faults::nanoseconds;
use crate::local::LocalPort;
use crate::network::Network;

const OPEN_UMAD: u32 = 1;
const OPEN_ISSM: u32 = 2;
const OPEN_EVENTS: u32 = 3;
const CONTROL: u32 = 4;
const REQUEST_LEN: usize = 52;

/// `IBV_EVENT_LID_CHANGE`, upon which a program reads its port again.
const PORT_CHANGED: u32 = 11;
const MESSAGE_ROOM: usize = LONG + 2048;
const MAX_RECORD_LEN: usize = 64 << 20;
/// Also how soon a full table of descriptors is tried again.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has yet to say, or has had its answer.
    Asking,
    Umad(ClientId),
    /// It marks the port as a subnet manager's while it is open.
    Issm,
    Events,
    Closed,
}

#[derive(Debug)]
struct Connection {
    socket: Socket,
    pid: i32,
    role: Role,
    /// A long record that is coming in pieces, and its length.
    gathering: Option<(Vec<u8>, usize)>,
}

#[derive(Debug)]
pub(super) struct Server {
    kernel: Kernel,
    sysfs: Sysfs,
    listener: Socket,
    connections: Vec<Connection>,
    buffers: Box<[[u8; MESSAGE_ROOM]; BATCH]>,
    /// Requests that wait until all that was written before them has been read.
    requests: Vec<(usize, [u8; REQUEST_LEN])>,
    start: Instant,
}

impl Server {
    pub(super) fn new(
        network: Network,
        start: Instant,
        directory: &Path,
        trace: Option<Trace>,
    ) -> io::Result<Self> {
        let kernel = Kernel::new(network, trace);
        Ok(Self {
            sysfs: Sysfs::create(directory, &kernel.network.fabric, &kernel.port)?,
            kernel,
            listener: Socket::listen(&directory.join("socket"))?,
            connections: Vec::new(),
            buffers: Box::new([[0; _]; _]),
            requests: Vec::new(),
            start,
        })
    }

    /// Returns when the other end of `stop` is closed.
    pub(super) fn serve(&mut self, stop: &UnixStream) -> io::Result<()> {
        sys::wake_punctually();
        let (mut watched, mut can_accept) = (Vec::new(), true);
        loop {
            watched.clear();
            watched.extend([sys::watch(stop, false), sys::watch(&self.listener, false)]);
            watched[1].events *= i16::from(can_accept);
            watched.extend(self.connections.iter().map(|connection| {
                sys::watch(&connection.socket, self.has_unread(connection.role))
            }));
            let wait = self.kernel.next_at().unwrap_or(Time::MAX).saturating_sub(self.now());
            sys::poll(&mut watched, Duration::from_nanos(wait).min(LONGEST_SLEEP))?;
            if watched[0].revents != 0 {
                return Ok(());
            }
            can_accept = watched[1].revents == 0 || self.accept();
            for (index, entry) in watched[2..].iter().enumerate() {
                if entry.revents & !libc::POLLOUT != 0 {
                    self.read(index);
                }
            }
            for (index, request) in std::mem::take(&mut self.requests) {
                self.answer(index, &request);
            }
            self.kernel.advance(self.now());
            // Before any reply, so that a manager which has set the port finds it so.
            self.publish_port()?;
            self.flush();
            self.connections.retain(|connection| connection.role != Role::Closed);
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.kernel.trace.map_or(Ok(()), Trace::finish)
    }

    fn now(&self) -> Time {
        nanoseconds(self.start.elapsed())
    }

    fn has_unread(&self, role: Role) -> bool {
        matches!(role, Role::Umad(id) if !self.kernel.agents.clients[&id].unread.is_empty())
    }

    /// False if it must be tried again later.
    fn accept(&mut self) -> bool {
        let accepted = self.listener.accept().map(|(socket, pid)| {
            self.connections.push(Connection { socket, pid, role: Role::Asking, gathering: None })
        });
        accepted.is_ok()
    }

    /// Takes a batch of messages, and says whether there may be more.
    fn read(&mut self, index: usize) -> bool {
        let now = self.now();
        self.kernel.network.advance(now);
        let connection = &mut self.connections[index];
        let lengths = match connection.socket.receive(&mut self.buffers) {
            Ok(lengths) => lengths,
            // It was closed with replies unread. What it wrote can still be read.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Err(_) => return self.close(index),
        };
        let mut count = 0;
        for (buffer, len) in self.buffers.iter().zip(lengths) {
            count += 1;
            let message = &buffer[..len];
            match (connection.role, &mut connection.gathering) {
                _ if message.is_empty() => return self.close(index),
                (Role::Asking, _) if len == REQUEST_LEN => {
                    self.requests.push((index, bytes_at(message, 0)))
                }
                (Role::Umad(id), Some((record, total))) => {
                    record.extend_from_slice(message);
                    if record.len() >= *total {
                        self.kernel.write(now, id, record);
                        connection.gathering = None;
                    }
                }
                (Role::Umad(_), None) if len == 4 => {
                    let total = (native_word(message, 0) as usize).min(MAX_RECORD_LEN);
                    connection.gathering = Some((Vec::new(), total));
                }
                (Role::Umad(id), None) => self.kernel.write(now, id, message),
                _ => return self.close(index),
            }
        }
        count == BATCH
    }

    /// Always false: there is nothing more to read.
    fn close(&mut self, index: usize) -> bool {
        match std::mem::replace(&mut self.connections[index].role, Role::Closed) {
            Role::Umad(id) => self.kernel.agents.close(id),
            Role::Issm => self.kernel.network.fabric.has_outside_manager = false,
            _ => {}
        }
        false
    }

    fn answer(&mut self, index: usize, request: &[u8; REQUEST_LEN]) {
        let [kind, mut client, number] = [0, 4, 8].map(|at| native_word(request, at));
        let mut argument = bytes_at(request, 12);
        self.catch_up();
        let (connection, kernel) = (&mut self.connections[index], &mut self.kernel);
        if connection.role != Role::Asking {
            return;
        }
        let has_manager = &mut kernel.network.fabric.has_outside_manager;
        let role = match kind {
            OPEN_UMAD => {
                client = kernel.agents.open(connection.pid);
                Ok(Role::Umad(client))
            }
            OPEN_ISSM if std::mem::replace(has_manager, true) => Err(libc::EAGAIN),
            OPEN_ISSM => Ok(Role::Issm),
            OPEN_EVENTS => Ok(Role::Events),
            CONTROL => kernel.agents.control(client, number, &mut argument).map(|()| Role::Asking),
            _ => Err(libc::EINVAL),
        };
        connection.role = role.unwrap_or(Role::Asking);
        let client_state = kernel.agents.clients.get(&client);
        let size = |len: usize| u32::try_from(len).unwrap_or(0);
        let words = [
            role.err().unwrap_or(0).cast_unsigned(),
            client,
            client_state.map_or(0, |client| size(client.header_len)),
            size(kernel.port.max_mad_len()),
            client_state.map_or(0, |client| client.agent_mask()),
        ];
        let answer = [words.map(u32::to_ne_bytes).as_flattened(), &argument].concat();
        // If it has gone, the next read says so.
        let _ = connection.socket.send(std::iter::once(&answer[..]));
    }

    /// In the kernel a write or a close has happened by the time that it returns.
    fn catch_up(&mut self) {
        /// More than a socket holds, so that a program which never pauses cannot hold up the rest.
        const MAX_BATCHES: usize = 64;
        for index in 0..self.connections.len() {
            if matches!(self.connections[index].role, Role::Umad(_) | Role::Issm) {
                _ = (0..MAX_BATCHES).all(|_| self.read(index));
            }
        }
    }

    fn publish_port(&mut self) -> io::Result<()> {
        let port = LocalPort::of(&self.kernel.network.fabric);
        if port != self.kernel.port {
            self.sysfs.update(&port)?;
            self.kernel.port = port;
            for listener in self.connections.iter().filter(|other| other.role == Role::Events) {
                // One that is full has an event to read already.
                let _ = listener.socket.send(std::iter::once(&PORT_CHANGED.to_ne_bytes()[..]));
            }
        }
        Ok(())
    }

    fn flush(&mut self) {
        for connection in &self.connections {
            let Role::Umad(id) = connection.role else { continue };
            let Some(client) = self.kernel.agents.clients.get_mut(&id) else { continue };
            // A full socket is watched for room, and a closed one is found by the next read.
            while !client.unread.is_empty()
                && let Ok(sent) = connection.socket.send(client.unread.iter().map(Vec::as_slice))
            {
                client.unread.drain(..sent);
            }
        }
    }
}
