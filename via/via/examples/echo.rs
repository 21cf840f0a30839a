//! `cargo run -p fabwatch-via --example echo` serves; with a host name after it, it calls.

use std::error::Error;
use std::time::{Duration, Instant};

use via::{Address, Attributes, Config, ErrorKind, Nic, Reliability, Side};

fn main() -> Result<(), Box<dyn Error>> {
    let nic = Nic::open(Config::from_env()?)?;
    let tag = nic.tag()?;
    let vi = tag.vi(Attributes::new(Reliability::Delivery))?;
    // Before connecting, so that it is there for the first message.
    vi.post_receive(tag.buffer(64)?)?;

    if let Some(host) = std::env::args().nth(1) {
        let server = Address::new(nic.resolve(&host)?[0], "echo")?;
        // A request is refused at once while nobody waits, so give the server time to start.
        let (start, limit) = (Instant::now(), Duration::from_secs(10));
        while let Err(error) = vi.connect(&server, Some(limit)) {
            if error.kind() != ErrorKind::NoMatch || start.elapsed() > limit {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut message = tag.buffer(5)?;
        message.copy_from_slice(b"hello");
        vi.post_send(message)?;
        let echo = vi.wait(Side::Receive, None)?;
        echo.result?;
        println!("{}", String::from_utf8_lossy(&echo.buffers[0]));
    } else {
        vi.accept(nic.listen("echo")?.wait(None)?)?;
        let mut message = vi.wait(Side::Receive, None)?;
        message.result?;
        vi.post_send(message.buffers.remove(0))?;
        vi.wait(Side::Send, None)?.result?;
    }
    Ok(())
}
