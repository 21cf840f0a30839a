//! `--connect`: a running `fabwatch serve` in place of the fabric.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use fabwatch_client::{Client, Url};
use fabwatch_formats::text_file;
use fabwatch_top::Remote;

use crate::config;
use crate::exit::Usage;

#[derive(Debug, Default, Args)]
pub struct ConnectArgs {
    /// Ask a `fabwatch serve`, and send nothing to the fabric; with no URL, that in FABWATCH_URL
    #[arg(long, value_name = "URL", value_parser = server_url, conflicts_with = "node_name_map")]
    connect: Option<Option<Url>>,
    /// Trust only these certificate authorities for --connect
    #[arg(long, value_name = "FILE", requires = "connect")]
    ca_file: Option<PathBuf>,
}

fn server_url(text: &str) -> Result<Url, &'static str> {
    if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }
}

impl ConnectArgs {
    /// `None` without the flag. The URL may hold a password, so no message repeats it.
    pub fn remote(&self) -> Result<Option<Remote>> {
        let url = match (&self.connect, std::env::var("FABWATCH_URL").unwrap_or_default().as_str())
        {
            (None, _) => return Ok(None),
            (Some(Some(url)), _) => Ok(url.clone()),
            (Some(None), "") => Err("give a URL such as http://HOST:9315, or set FABWATCH_URL"),
            (Some(None), text) => server_url(text),
        };
        let url = url.map_err(|why| Usage(format!("--connect: {why}")))?;
        let read = |path: &PathBuf| {
            text_file::read(path, config::LIMIT_MIB).with_context(|| path.display().to_string())
        };
        let pem = self.ca_file.as_ref().map(read).transpose()?;
        let client = Client::new(pem.as_deref().map(str::as_bytes), url.is_secure());
        Ok(Some(Remote { client: client.map_err(|why| anyhow!("--ca-file: {why}"))?, url }))
    }
}
