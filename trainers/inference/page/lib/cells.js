// A table's values as numbers and categories. Follows trainers/data/cells.py, numerals.py, units.py and categories.py.
// An error's message goes on from "VALUE in the column NAME".

import { truth } from "./categories.js";
import { isMissingNumber } from "./placeholders.js";
import { shown, strip } from "./values.js";

const FLOAT32_MAX = 3.4028234e38;
const INFINITY = /^([-+−]?)(?:inf|infinity|∞|1\.#inf)$/i;
const ACCOUNTING = /^(?:\(([\d., ]+)\)|([\d., ]+)-)$/; // two ways to write a negative number
const AMOUNT = new RegExp(
  String.raw`^([-+(]?) *([^0-9 ().,+-]+(?:\. |(?<=R[Ssp]|[Ffk]r)\.)?)? *([-+(]?) *` +
    String.raw`([.,]?[0-9](?:[0-9., '’]*[0-9.,])?(?:[eE][+-]?[0-9]+)?|-)([-)]?) *([^0-9 ().,+-][^(),+-]*?)? *([-)]?)$`,
  "u",
);
const LONGEST_AMOUNT = 64;
const CASE_MATTERS = /^(?:M.{0,2}$|[kKGT]B)/u; // MW is not mW, and GB is not Gb
// Where these are paid, $1,234 is no fraction. Where the others are, €1.234 may be none.
const WITH_POINT = new Set(["$", "£", "¥", "₹", "元", "usd", "gbp", "cny", "rmb"]);
const WITH_COMMA = new Set("€ eur kr sek nok dkk zł pln kč czk huf ₺ try ₽ rub руб r$ brl rp idr ₫ vnd".split(" "));
const LAKHS = /(?<![0-9.,])[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?![0-9])/;
const withPoint = reader(".", ",");
const withComma = reader(",", ".");

/** Return the decimal mark of most of the numbers that can be read in one way only. Null if there is no such number. */
export function decimalMark(values) {
  const all = values.map(single).map(readings);
  const points = all.filter(({ point, comma }) => point !== null && comma === null).length;
  const commas = all.filter(({ point, comma }) => point === null && comma !== null).length;
  if (points + commas === 0) return null;
  return points >= commas ? "point" : "comma";
}

/** Return the value without the column's unit. Any other value stays as it is. */
export function bare(given, unit) {
  const amount = unit === undefined ? null : split(single(given));
  return amount && unitKey(amount.unit) === unitKey(unit) ? amount.number : given;
}

/** Return the sizes of those values that are numbers without a unit. */
export function bareSizes(values) {
  const numbers = values.map(single).filter(isNumber).map(readings);
  return numbers.map(({ point, comma }) => Math.abs(point ?? comma));
}

/** Return 0 or 1 for a word such as no or yes, and otherwise null. */
export function readTruth(given) {
  const value = single(given);
  return typeof value === "string" && !isNumber(value) ? truth(value) : null;
}

/** Return the number, which may be infinite, or null for a missing one. `unit` is the column's, if it has one. */
export function readNumber(given, mark, unit, pointMayGroup) {
  const amount = unit === undefined ? null : split(single(given));
  if (!amount) return readBare(single(given), mark, pointMayGroup);
  const key = unitKey(unit);
  if (unitKey(amount.unit) !== key) {
    throw new Error(`is in ${shown(amount.unit)}, but the training data is in ${shown(unit)}. Convert it`);
  }
  const usual = WITH_POINT.has(key) && amount.number.includes(",") ? "point" : null;
  return readBare(amount.number, mark ?? usual, pointMayGroup || WITH_COMMA.has(key));
}

function readBare(value, mark, pointMayGroup) {
  const { point, comma } = readings(value);
  if (point === null && comma === null) {
    if (typeof value === "string" && isMissingNumber(value)) return null;
    const infinite = typeof value === "object" ? null : INFINITY.exec(strip(String(value)));
    if (infinite) return ["", "+"].includes(infinite[1]) ? Infinity : -Infinity;
    throw new Error("is not a number. Fix it, or leave it empty");
  }
  const doubtful = pointMayGroup || String(value).includes(",");
  if (mark === null && point !== null && comma !== null && point !== comma && doubtful) {
    throw new Error(`could be ${point} or ${comma}. Write it in one of those ways`);
  }
  const number = mark === null ? (point ?? comma) : { point, comma }[mark];
  if (number === null) throw new Error(`does not fit the inputs' decimal ${mark}. Fix it`);
  if (Math.abs(number) > FLOAT32_MAX) {
    throw new Error("is beyond the largest number that a model takes, 3.4e+38. Fix or rescale it");
  }
  return Number(number);
}

export function readCategory(given) {
  const text = readText(given);
  const lower = text.toLowerCase();
  if (lower === "true" || lower === "false") return lower;
  return text.replace(/^(-?\p{Nd}+)\.00?$/u, "$1");
}

export function readText(given) {
  const value = single(given);
  if (typeof value === "object") throw new Error("is not a single value. Give one");
  return typeof value === "number" ? spelt(value) : strip(value);
}

/** Return a number and the words round it. Null for a bare number, and for any other value. */
function split(value) {
  if (typeof value !== "string" || isNumber(value)) return null;
  const text = strip(value.normalize("NFKC").replaceAll("−", "-"));
  const found = text.length > LONGEST_AMOUNT ? null : AMOUNT.exec(text);
  if (!found) return null;
  const [, outer, before = "", inner, digits, closing, after = "", last] = found;
  const number = (outer + inner + digits + closing + last)
    .replace(/(?<=[0-9])[.,]-$/, "") // 5,- € is no debt
    .replace(LAKHS, (grouped) => grouped.replaceAll(",", ""));
  const unit = strip(`${strip(before)} ${after}`);
  return unit && (isNumber(number) || number === "-") ? { number, unit } : null;
}

/** Return what the spellings of a unit share: kg and KG, lb and lbs., year and years. */
function unitKey(written) {
  const unit = written.replace(/\.$/, "");
  return CASE_MATTERS.test(unit) ? unit : unit.toLowerCase().replace(/(?<=[a-z]{2})s$/, "");
}

function isNumber(value) {
  const { point, comma } = readings(value);
  return point !== null || comma !== null;
}

/** Return a string or a number as it is, or else the object that no cell can hold. */
export function single(given) {
  const value = Array.isArray(given) && given.length <= 1 ? given[0] : given;
  if (value === null || value === undefined || Number.isNaN(value)) return "";
  return typeof value === "number" || typeof value === "object" ? value : String(value);
}

/** Write a number as Python does, which turns to an exponent sooner. */
function spelt(number) {
  if (!Number.isFinite(number)) return number < 0 ? "-inf" : "inf";
  const small = number !== 0 && Math.abs(number) < 1e-4;
  return small ? number.toExponential().replace(/e-(\d)$/, "e-0$1") : String(number);
}

/** Return the number if the decimal mark is a point, and if it is a comma. Null where it is no number. */
function readings(value) {
  if (Number.isFinite(value)) return { point: value, comma: value };
  if (typeof value !== "string") return { point: null, comma: null };
  const text = strip(value.normalize("NFKC").replaceAll("−", "-")).replace(ACCOUNTING, "-$1$2");
  return { point: withPoint(text), comma: withComma(text) };
}

function reader(mark, group) {
  const whole = String.raw`[1-9]\d{0,2}(?:[${group} '’]\d{3})+|\d+`;
  const number = new RegExp(String.raw`^[+-]?(?:(?:${whole})(?:[${mark}]\d*)?|[${mark}]\d+)(?:[eE][+-]?\d+)?$`);
  const grouping = new RegExp(`[${group} '’]`, "g");
  return (text) => (number.test(text) ? text.replace(grouping, "").replace(mark, ".") : null);
}
