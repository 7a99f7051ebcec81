// Dates and times as people write them. Follows trainers/data/tables/dates.py and trainers/tasks/featurizers/table_features.py.
// An error's message goes on from "VALUE in the column NAME".

import { single } from "./cells.js";
import { isMissingNumber } from "./placeholders.js";
import { strip } from "./values.js";

export const DATE_PARTS = ["days", "month", "day", "weekday", "hour"];

const LONGEST = 80;
const SECONDS_A_DAY = 86400;
const MONTHS = "january february march april may june july august september october november december".split(" ");
const TIME = new RegExp(
  String.raw`(?:(?<=\d)t|(?<=\d{4}):|\bat |(上午|下午|早上|晚上|凌晨|中午) ?|(?<!\d))` +
    String.raw`(\d\d?)(?:[:时時点](\d\d?)分?(?::?(\d\d?)(?:[.,]\d+)?秒?)?(?!\d)|[时時点]|(?= ?[ap]\.?m\b))` +
    String.raw` ?(?:([ap])\.?m\b\.?)? ?(z\b|utc|gmt|[a-z]{1,3}[sd]t\b|cet\b)? ?(?:([+-]\d\d?)(?::?(\d\d))?)?(?: \(.*\))?`,
);
// Hours from UTC. A name that several zones share, such as CST or IST, tells none.
const ZONES = {
  ...{ est: -5, edt: -4, mst: -7, mdt: -6, pst: -8, pdt: -7, bst: 1, cet: 1, cest: 2, eest: 3 },
  ...{ jst: 9, kst: 9, aest: 10, aedt: 11, nzst: 12, nzdt: 13 },
};
const WEEKDAY = /\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\(?(?:星期|周)[一二三四五六日天]\)?/g;
const ORDINAL = /(?<=\d)(?:st|nd|rd|th)\b|\bof\b/g;
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d)(\d\d)(\d\d)z?)?$/;
const UNIX = /^(\d{9,10})(?:(?:\d{3}){0,3}|\.\d+)$/;
const YEAR_FIRST = /^(\d{4}|\d\d(?= ?年))(?: ?[-/年] ?|\.(?=\d+\.))(\d\d?)(?: ?[-/.月] ?(\d\d?) ?[日号]?| ?月)?$/;
const ANY_ORDER = /^(?:(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)|(\d\d?)\. ?(\d\d?)\. ?(\d{4})|(\d\d)\.(\d\d)\.(\d\d))$/;

/** Return the one order that all of a column's dates fit, or else the form that the training data was written in. */
export function dateForm(values, trained) {
  if (trained === "time") return trained;
  const forms = values.map((given) => Object.keys(readings(String(single(given))).found));
  const fits = forms.filter((each) => each.length && !each.includes("auto") && !each.includes("time"));
  const fitsAll = (order) => fits.every((each) => each.includes(order));
  if (fitsAll(trained)) return trained;
  const orders = ["dmy", "mdy"].filter(fitsAll);
  if (orders.length) return orders.length === 1 ? orders[0] : trained;
  if (fitsAll("ymd")) return "ymd";
  return trained === "auto" ? "dmy" : trained; // they mix orders, and either then refuses a date of the other
}

/** Return the numbers that `DATE_PARTS` names, or null for a missing cell. */
export function readDate(given, form, { withZone }) {
  if (given instanceof Date) throw new Error("is a Date, whose time zone is unknown. Give it as text");
  const text = String(single(given));
  const blank = ["nat", "0000-00-00", "0000-00-00 00:00:00"].includes(strip(text).toLowerCase());
  if (blank || isMissingNumber(text)) return null;
  const { found, offset = 0 } = readings(text);
  return partsOf(chosen(found, form), withZone ? offset : 0);
}

/** The trend is in days since 1970 in UTC, and the cycles are in local time. */
function partsOf(seconds, offset) {
  const moment = new Date(1000 * seconds);
  const hour = moment.getUTCHours() + moment.getUTCMinutes() / 60 + moment.getUTCSeconds() / 3600;
  const trend = (seconds - offset) / SECONDS_A_DAY;
  return [trend, moment.getUTCMonth() + 1, moment.getUTCDate(), (moment.getUTCDay() + 6) % 7, hour];
}

function chosen(found, form) {
  if (form === "time") {
    if (!("time" in found)) throw new Error("is not a time of day. Write it as 14:30, or leave it empty");
    return found.time;
  }
  if ("auto" in found || form in found) return found.auto ?? found[form];
  const fitting = found.dmy ?? found.mdy ?? found.ymd;
  if (fitting === undefined) throw new Error("is not a date. Write it as 2024-03-31, or leave it empty");
  if (form !== "auto") throw new Error(`does not fit the order ${form}. Write it as 2024-03-31`);
  if (fitting !== (found.mdy ?? fitting)) throw new Error("could have the day or the month first. Write it as 2024-03-31");
  return fitting;
}

/** Return the seconds since 1970 in local time, in each form that the text fits, and the `offset` of its zone. */
function readings(cell) {
  let text = cell.length > LONGEST ? "" : strip(cell.normalize("NFKC").toLowerCase()).replace(/\s+/g, " ");
  const [compact, unix] = [COMPACT.exec(text), UNIX.exec(text)];
  if (compact) text = `${compact.slice(1, 4).join("-")} ${compact[4] ? compact.slice(4).join(":") : ""}`;
  else if (unix) return { found: { auto: Number(unix[1]) } };
  const time = TIME.exec(text);
  const clock = time ? secondsOf(...time.slice(1, 6)) : 0;
  if (clock === null) return { found: {} };
  text = text.replace(TIME, " ").replace(WEEKDAY, "").replace(ORDINAL, "").replace(/^[ ,.]+|[ ,.]+$/g, "");
  if (time && !text) return { found: { time: clock } };
  const midnights = Object.entries(days(text)).map(([form, day]) => [form, midnight(...day)]);
  const found = Object.fromEntries(midnights.filter(([, at]) => at !== null).map(([form, at]) => [form, at + clock]));
  return { found, offset: time ? offsetOf(...time.slice(6)) : 0 };
}

function offsetOf(zone, hours = String(ZONES[zone] ?? 0), minutes = "0") {
  if (Math.abs(hours) > 14 || minutes > 59) return 0;
  return (hours.startsWith("-") ? -1 : 1) * (3600 * Math.abs(hours) + 60 * minutes);
}

function secondsOf(period, hours, minutes = "0", seconds = "0", half = "") {
  let hour = Number(hours);
  if (half === "p" || ["下午", "晚上"].includes(period) || (period === "中午" && hour < 3)) hour += hour < 12 ? 12 : 0;
  else if (hour === 12 && (half === "a" || ["上午", "凌晨"].includes(period))) hour = 0;
  return hour < 24 && minutes < 60 && seconds < 60 ? 3600 * hour + 60 * minutes + Number(seconds) : null;
}

function midnight(written, month, day) {
  const year = Number(written) + (written.length === 4 ? 0 : written < 69 ? 2000 : 1900);
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  return year > 0 && date.getUTCMonth() === month - 1 && date.getUTCDate() === Number(day) ? date / 1000 : null;
}

/** Return the year, the month and the day, by form. */
function days(text) {
  const [yearFirst, anyOrder] = [YEAR_FIRST.exec(text), ANY_ORDER.exec(text)];
  if (yearFirst) return { auto: [yearFirst[1], yearFirst[2], yearFirst[3] ?? 1] };
  if (anyOrder) {
    const [first, second, third] = anyOrder.slice(1).filter(Boolean);
    const shortYearFirst = first.length === 2 && third.length === 2 ? { ymd: [first, second, third] } : {};
    return { dmy: [third, second, first], mdy: [third, first, second], ...shortYearFirst };
  }
  const [words, numbers] = [text.match(/[a-z]+/g) ?? [], text.match(/\d+/g) ?? []];
  const month = 1 + MONTHS.findIndex((name) => [name, name.slice(0, 3)].includes(words[0]?.replace(/^sept$/, "sep")));
  if (!/^[a-z0-9 ,./-]+$/.test(text) || words.length !== 1 || !month) return {};
  const lengths = numbers.map((number) => number.length).join(" ");
  if (/^4( [12])?$/.test(lengths)) return { auto: [numbers[0], month, numbers[1] ?? 1] };
  return /^[12] [24]$/.test(lengths) ? { auto: [numbers[1], month, numbers[0]] } : {};
}
