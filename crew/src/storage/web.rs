//! The two things that a crew reads over HTTP: the weather, and an endpoint's list of models.

use std::io::{BufReader, Read};
use std::time::Duration;

use creatura_actors::Result;
use creatura_web::client as web;
use serde::Deserialize;
use serde_json::Value;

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
pub(crate) fn weather(endpoint: Option<&str>, arguments: Value) -> Result<Value> {
    let Some(endpoint) = endpoint else {
        bail!(
            "no weather service is set; the person names one with `creatura crew up --weather URL`"
        );
    };
    let (path, query) = endpoint.split_once('?').unwrap_or((endpoint, ""));
    let mut fields =
        Vec::from_iter(query.split('&').filter(|it| !it.is_empty()).map(str::to_owned));
    let Place { latitude, longitude } = super::parse(arguments)?;
    for (name, given, bound) in [("latitude=", latitude, 90.0), ("longitude=", longitude, 180.0)] {
        match given {
            Some(degrees) if degrees.abs() <= bound => {
                fields.retain(|field| !field.starts_with(name));
                fields.push(format!("{name}{degrees}"));
            }
            None if fields.iter().any(|field| field.starts_with(name)) => {}
            _ => {
                bail!("give a latitude from -90 to 90 and a longitude from -180 to 180");
            }
        }
    }
    fields.extend((!query.contains("current")).then(|| CURRENT.to_owned()));
    match get(&format!("{path}?{}", fields.join("&")), &[])? {
        (200, answer) if answer.is_object() => Ok(answer),
        (status, _) => Err(err!("the weather service answered {status}, with no weather")),
    }
}

/// The status, and the body if it is JSON.
pub(super) fn get(url: &str, headers: &[(&str, String)]) -> Result<(u16, Value)> {
    let url = web::parse(url)
        .ok_or_else(|| err!("its URL is not one; begin it with http:// or https://"))?;
    let host = url.host_str().unwrap_or_default();
    let unanswered = |why| err!("no answer from {host}: {}", web::cause(why));
    let answer = web::get(&url, headers, TIME_MAX).map_err(unanswered)?;
    let (status, body) = (answer.status().as_u16(), BufReader::new(answer.take(BODY_BYTES_MAX)));
    Ok((status, serde_json::from_reader(body).unwrap_or_default()))
}
