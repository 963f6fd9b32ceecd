//! Maintenance windows: `Mon-Fri 22:00-04:00 Europe/Berlin; Sat,Sun 00:00-24:00`.
//!
//! A window is open while the wall clock of its zone shows a time inside it. So on the night that
//! clocks go back a range can be open twice, and a range that lies in the skipped hour does not open.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Time;
use super::annotation::quote;

const MAX_RANGES: usize = 64;
const DAY: u16 = 24 * 60;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The times at which reloads are allowed.
#[derive(Clone, Debug)]
pub struct Schedule {
    text: Arc<str>,
    ranges: Arc<[Range]>,
}

#[derive(Debug)]
struct Range {
    /// The days on which it starts, from Monday.
    days: [bool; 7],
    /// Minutes since midnight. An `end` before `start` is on the next day.
    start: u16,
    end: u16,
    zone: TimeZone,
}

impl Schedule {
    /// Whether a reload may happen at this moment.
    pub fn is_open(&self, at: Time) -> bool {
        Timestamp::from_millisecond(at.0).is_ok_and(|at| self.ranges.iter().any(|range| range.contains(at)))
    }

    /// The first moment from `now` on at which it is open.
    pub fn opens_at(&self, now: Time) -> Option<Time> {
        let now = Timestamp::from_millisecond(now.0).ok()?;
        self.ranges.iter().filter_map(|range| range.opens_at(now)).min().map(|at| Time(at.as_millisecond()))
    }
}

impl Range {
    fn starts_on(&self, date: Date) -> bool {
        self.days[date.weekday().to_monday_zero_offset() as usize]
    }

    fn contains(&self, at: Timestamp) -> bool {
        let local = self.zone.to_datetime(at);
        let minute = local.hour() as u16 * 60 + local.minute() as u16;
        let (today, yesterday) =
            (self.starts_on(local.date()), local.date().yesterday().is_ok_and(|d| self.starts_on(d)));
        if self.start < self.end {
            today && (self.start..self.end).contains(&minute)
        } else {
            (today && minute >= self.start) || (yesterday && minute < self.end)
        }
    }

    /// It can open only at its start time, on either pass of a repeated hour, or when the clocks change.
    fn opens_at(&self, now: Timestamp) -> Option<Timestamp> {
        let days = self.zone.to_datetime(now).date().series(1.day()).take(16);
        let starts = days.flat_map(|date| {
            let start = date.at((self.start / 60) as i8, (self.start % 60) as i8, 0, 0);
            let start = self.zone.to_ambiguous_timestamp(start);
            [start.earlier().ok(), start.later().ok()]
        });
        let changes = self.zone.following(now).take(2).map(|change| change.timestamp());
        starts.flatten().chain(changes).chain([now]).filter(|at| *at >= now && self.contains(*at)).min()
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split([';', '\n']).map(str::trim).filter(|part| !part.is_empty()).collect();
        if parts.is_empty() || parts.len() > MAX_RANGES {
            return Err(format!("expected 1 to {MAX_RANGES} of `[days] HH:MM-HH:MM [zone]`, separated by `;`"));
        }
        Ok(Self {
            ranges: parts.iter().map(|part| range(part)).collect::<Result<_, _>>()?,
            text: parts.join("; ").into(),
        })
    }
}

fn range(text: &str) -> Result<Range, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let shape = || format!("expected `[days] HH:MM-HH:MM [zone]`, found {}", quote(text));
    let at = words.iter().position(|word| word.contains(':')).ok_or_else(shape)?;
    let (start, end) = words[at].split_once('-').ok_or_else(shape)?;
    let (start, end) = (minutes(start)?, minutes(end)?);
    if start == end || start == DAY {
        return Err(format!("{} is empty; a whole day is 00:00-24:00", quote(words[at])));
    }
    let zone = match words[at + 1..] {
        [] => TimeZone::UTC,
        [name] => TimeZone::get(name)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or_else(|| format!("{} is not a time zone such as Europe/Berlin", quote(name)))?,
        _ => return Err(shape()),
    };
    let days = if at == 0 { [true; 7] } else { days(&words[..at].join(" "))? };
    Ok(Range { days, start, end, zone })
}

fn minutes(text: &str) -> Result<u16, String> {
    let number = |digits: &str| digits.parse::<u16>().ok().filter(|_| digits.bytes().all(|b| b.is_ascii_digit()));
    let read = || {
        let (hour, minute) = text.split_once(':').filter(|(hour, minute)| hour.len() <= 2 && minute.len() == 2)?;
        Some(number(hour)? * 60 + number(minute).filter(|minute| *minute < 60)?).filter(|total| *total <= DAY)
    };
    read().ok_or_else(|| format!("{} is not a time from 00:00 to 24:00", quote(text)))
}

fn days(text: &str) -> Result<[bool; 7], String> {
    let day = |word: &str| {
        let lower = word.trim().to_ascii_lowercase();
        let found = DAYS.iter().position(|day| lower.len() >= 3 && day.starts_with(&lower));
        found.ok_or_else(|| format!("{} is not a day such as Mon", quote(word.trim())))
    };
    let mut days = [false; 7];
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    Ok(days)
}
