//! The two things that a crew reads over HTTP: the weather, and an endpoint's list of models.

use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::Error;

const TIME_MAX: Duration = Duration::from_secs(10);
const BODY_BYTES_MAX: u64 = 16 << 20;
/// Asked for unless the URL chooses for itself.
const CURRENT: &str = "current=temperature_2m,wind_speed_10m,precipitation,weather_code";

#[derive(Deserialize)]
struct Place {
    latitude: Option<f64>,
    longitude: Option<f64>,
}

/// `endpoint` answers as Open-Meteo's forecast does. A place in its query is the default.
pub(in crate::crew) fn weather(endpoint: Option<&str>, arguments: Value) -> Result<Value, Error> {
    let none = || {
        Error::other(
            "no weather service is set; the person names one with `creatura crew up --weather URL`",
        )
    };
    let endpoint = endpoint.ok_or_else(none)?;
    let (path, query) = endpoint.split_once('?').unwrap_or((endpoint, ""));
    let mut fields =
        Vec::from_iter(query.split('&').filter(|it| !it.is_empty()).map(str::to_owned));
    let Place { latitude, longitude } = super::parse(arguments)?;
    for (name, given, bound) in [("latitude=", latitude, 90.0), ("longitude=", longitude, 180.0)] {
        match given {
            Some(degrees) if degrees.abs() <= bound => {
                fields.retain(|it| !it.starts_with(name));
                fields.push(format!("{name}{degrees}"));
            }
            None if fields.iter().any(|it| it.starts_with(name)) => {}
            _ => {
                return Err(Error::other(
                    "give a latitude from -90 to 90 and a longitude from -180 to 180",
                ));
            }
        }
    }
    fields.extend((!query.contains("current")).then(|| CURRENT.to_owned()));
    match get(&format!("{path}?{}", fields.join("&")), &[])? {
        (200, answer) if answer.is_object() => Ok(answer),
        (status, _) => {
            Err(Error::other(format!("the weather service answered {status}, with no weather")))
        }
    }
}

/// The status, and the body if it is JSON. A redirect is not followed, since it would take a key along.
pub(super) fn get(url: &str, headers: &[(&str, String)]) -> Result<(u16, Value), Error> {
    let uri: Uri = url
        .parse()
        .map_err(|_| Error::other("its URL is not one; begin it with http:// or https://"))?;
    let host = uri.host().unwrap_or_default().to_owned();
    let mut config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    if host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    {
        config = config.proxy(None);
    }
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let request =
        config.timeout_global(Some(TIME_MAX)).tls_config(tls).build().new_agent().get(uri);
    let answer = headers.iter().fold(request, |it, (name, value)| it.header(*name, value)).call();
    let mut answer = answer.map_err(|why| Error::other(format!("no answer from {host}: {why}")))?;
    let body =
        answer.body_mut().with_config().limit(BODY_BYTES_MAX).read_to_vec().unwrap_or_default();
    Ok((answer.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
}
