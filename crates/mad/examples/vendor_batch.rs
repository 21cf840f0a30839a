//! Sends a batch in a vendor's class: that of `ibping`, whose server answers with its host's name.
//!
//! `cargo run -p fabwatch-mad --example vendor_batch -- 3 7` asks those LIDs, which must run
//! `ibping -S`. With no LID it needs no hardware, and asks three made-up hosts.

use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use fabwatch_mad::umad::{Options, Umad};
use fabwatch_mad::wire::{AttributeId, Class, Layout, Lid, MadHeader, Method, Status};
use fabwatch_mad::{Address, Binding, Config, Port, Received, Request, Transport};

const PING: Class = Class(0x32);
const OPENIB_OUI: u32 = 0x00_1405;
/// In these classes the common header is followed by an RMPP header, left zero, and by the OUI.
const OUI_OFFSET: usize = 36;
const DATA_OFFSET: usize = 40;

fn ping(lid: u16) -> Request<[u8; 256]> {
    let mut mad = [0; 256];
    let header = MadHeader::new(PING, 1, Method::GET, AttributeId(0));
    mad[..MadHeader::LEN].copy_from_slice(header.as_bytes());
    mad[OUI_OFFSET..DATA_OFFSET].copy_from_slice(&OPENIB_OUI.to_be_bytes());
    Request::new(Address::general(lid.into()), mad).expect_len(mad.len())
}

fn text(mad: &[u8]) -> String {
    let data = mad.iter().skip(DATA_OFFSET).take_while(|byte| **byte != 0);
    data.flat_map(|byte| byte.escape_ascii()).map(char::from).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut lids: Vec<u16> =
        std::env::args().skip(1).map(|lid| lid.parse()).collect::<Result<_, _>>()?;
    let port = if lids.is_empty() {
        lids = vec![1, 2, 3];
        Port::new(MadeUpHosts::default(), Config::default())
    } else {
        Port::new(Umad::open(&Options::default())?, Config::default())
    };
    port.bind(Binding::new(PING, 1).with_oui(OPENIB_OUI))?;

    let completions =
        port.batch_completions(lids.iter().copied().map(ping), Duration::from_secs(10))?;
    for (lid, done) in lids.iter().zip(completions) {
        match (done.result, done.refusal) {
            (Ok(reply), _) => println!("LID {lid}: {}", text(&reply)),
            (Err(failure), Some(reply)) => println!("LID {lid}: {failure}: {}", text(&reply)),
            (Err(failure), None) => println!("LID {lid}: {failure}"),
        }
    }
    Ok(())
}

/// Every LID answers at once, and LID 2 refuses.
#[derive(Default)]
struct MadeUpHosts {
    replies: Mutex<VecDeque<(Address, Vec<u8>)>>,
}

impl Transport for MadeUpHosts {
    fn bind(&self, _: &Binding) -> io::Result<()> {
        Ok(())
    }

    fn send(&self, to: &Address, mad: &[u8], _: Duration) -> io::Result<()> {
        let (status, text) = match to.lid {
            Lid(2) => (Status(0x0100), "closed for repairs".to_owned()),
            lid => (Status::OK, format!("node{lid}")),
        };
        let mut reply = mad.to_vec();
        MadHeader::parse_mut(&mut reply).map_err(io::Error::other)?.make_response(status);
        reply[DATA_OFFSET..][..text.len()].copy_from_slice(text.as_bytes());
        self.replies.lock().expect("nothing panics under it").push_back((*to, reply));
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let next = self.replies.lock().expect("nothing panics under it").pop_front();
        let Some((from, reply)) = next else { return Ok(None) };
        *mad = reply;
        Ok(Some(Received::From(from)))
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        std::thread::sleep(timeout);
        Ok(())
    }
}
