//! The documents of a server.

use fabwatch_model::Event;
use fabwatch_view::{EVENTS_LISTED, JobTable};
use std::io::Read;

use fabwatch_client::{Client, Url};
use fabwatch_model::text::excerpt;
use fabwatch_view::{
    Documents, LinkPage, LinkQuery, LinkTable, Listing, Lookup, Overview, Refusal, VerdictPage,
};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Packed or not. The largest is a list of 50,000 cables.
const LIMIT_BYTES: u64 = 256 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug)]
pub struct Remote {
    pub client: Client,
    pub url: Url,
}

impl Remote {
    /// `Ok` for a fabwatch server that lets us in, even if it has no sweep yet.
    pub fn greet(&self) -> Result<(), Refusal> {
        #[derive(Deserialize)]
        struct Status {
            #[serde(rename = "sweeps")]
            _sweeps: u64,
        }
        self.get::<Status>("status", &[]).map(drop)
    }

    pub fn verdict(&self, hosts: Option<String>, is_own: bool) -> Result<VerdictPage, Refusal> {
        self.get("verdict", &[("hosts", hosts), ("own", is_own.then(|| "true".to_owned()))])
    }

    fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, Option<String>)],
    ) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        struct Failure {
            error: String,
        }
        let url = &self.url;
        let given = parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let (status, mut body) = self
            .client
            .get(url, &format!("api/v1/{route}?{query}"), LIMIT_BYTES)
            .map_err(|why| Refusal::Unavailable(format!("cannot reach {url}: {why}")))?;
        if body.starts_with(&GZIP_MAGIC) {
            let packed = std::mem::take(&mut body);
            // What is cut short fails below.
            _ = GzDecoder::new(&packed[..]).take(LIMIT_BYTES).read_to_end(&mut body);
        }
        let strange = |what: String| {
            Refusal::Unavailable(format!(
                "{url} does not answer as `fabwatch serve` does ({what}); check the URL and its path"
            ))
        };
        if status == 200 {
            return serde_json::from_slice(&body)
                .map_err(|error| strange(excerpt(&url.redact(&[], &error.to_string()))));
        }
        let said = serde_json::from_slice(&body).map(|Failure { error }| url.redact(&[], &error));
        Err(match (status, said) {
            (401, _) => Refusal::Unavailable(format!(
                "{url} wants a user and password; write them in the URL, as USER:PASSWORD@{url}"
            )),
            (400, Ok(error)) => Refusal::Invalid(error),
            (404, Ok(error)) if route != "status" => Refusal::Missing(error),
            (403 | 503, Ok(error)) => Refusal::Unavailable(error),
            _ => strange(format!("status {status}")),
        })
    }
}

fn text(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("{time:.6}"))
}

impl Documents for Remote {
    fn overview(&self, at: Option<Timestamp>) -> Result<Overview, Refusal> {
        self.get("overview", &[("at", text(at))])
    }

    fn links(
        &self,
        at: Option<Timestamp>,
        query: &LinkQuery,
        offset: usize,
        limit: usize,
    ) -> Result<LinkTable, Refusal> {
        let parameters = [
            ("at", text(at)),
            ("sort", Some(query.sort.name().to_owned())),
            ("group", query.group.clone()),
            ("virtual_fabric", query.virtual_fabric.clone()),
            ("filter", query.filter.clone()),
            ("finding", query.finding.clone()),
            ("job", query.job.clone()),
            ("only", query.only.map(|only| only.name().to_owned())),
            ("offset", Some(offset.to_string())),
            ("limit", Some(limit.to_string())),
        ];
        self.get("links", &parameters)
    }

    fn link(
        &self,
        at: Option<Timestamp>,
        port: &str,
        since: Option<Timestamp>,
    ) -> Result<LinkPage, Refusal> {
        self.get(
            "link",
            &[("at", text(at)), ("port", Some(port.to_owned())), ("since", text(since))],
        )
    }

    fn look_up(&self, at: Option<Timestamp>, lookup: &Lookup) -> Result<Listing, Refusal> {
        let mut parameters = vec![
            ("at", text(at)),
            ("what", Some(lookup.what.name().to_owned())),
            ("only", lookup.only.map(|it| it.name().to_owned())),
        ];
        parameters.extend(lookup.targets.iter().map(|target| ("target", Some(target.clone()))));
        self.get("lookup", &parameters)
    }

    fn jobs(&self, at: Option<Timestamp>) -> Result<JobTable, Refusal> {
        self.get("jobs", &[("at", text(at))])
    }

    fn events(&self, at: Option<Timestamp>) -> Result<Vec<Event>, Refusal> {
        #[derive(Deserialize)]
        struct Events {
            events: Vec<Event>,
        }
        let limit = ("limit", Some(EVENTS_LISTED.to_string()));
        let Events { mut events } =
            match self.get("history/events", &[("until", text(at)), limit.clone()]) {
                Err(Refusal::Missing(_)) => self.get("events", &[limit])?,
                stored => stored?,
            };
        events.retain(|event| at.is_none_or(|at| event.time <= at));
        Ok(events)
    }
}
