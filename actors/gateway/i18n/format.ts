import { domainToUnicode } from 'node:url';

let integerFormat: Intl.NumberFormat | undefined;

/** English and Korean use the same digit grouping. */
export function formatNumber(value: number): string {
  integerFormat ??= new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
  return value < 10 && !Number.isInteger(value) ? value.toFixed(1) : integerFormat.format(value);
}

const SIZE_UNITS = ['B', 'KB', 'MB', 'GB', 'TB'];

export function formatBytes(bytes: number): string {
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${formatNumber(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

const TIME_UNITS = [
  ['year', 365 * 86_400_000],
  ['month', 30 * 86_400_000],
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
  ['second', 1000],
] as const;

export interface TimeFormatter {
  /** Formats the date in UTC, since the gateway does not know the client's time zone. */
  formatDate(time: number): string;
  formatRelativeTime(time: number): string;
  formatDuration(ms: number): string;
}

/** Each `Intl` formatter is created lazily, since the first one loads the locale data. */
export function createTimeFormatter(locale: string): TimeFormatter {
  let dateFormat: Intl.DateTimeFormat | undefined;
  let relativeTimeFormat: Intl.RelativeTimeFormat | undefined;
  const selectUnit = (ms: number) => TIME_UNITS.find(([, unitMs]) => Math.abs(ms) >= unitMs) ?? TIME_UNITS[5];
  return {
    formatDate(time) {
      dateFormat ??= new Intl.DateTimeFormat(locale, { dateStyle: 'medium', timeZone: 'UTC' });
      return dateFormat.format(time);
    },
    formatRelativeTime(time) {
      relativeTimeFormat ??= new Intl.RelativeTimeFormat(locale);
      const ms = time - Date.now();
      const [unit, unitMs] = selectUnit(ms);
      return relativeTimeFormat.format(Math.round(ms / unitMs), unit);
    },
    formatDuration(ms) {
      const [unit, unitMs] = selectUnit(ms);
      return (ms / unitMs).toLocaleString(locale, {
        style: 'unit',
        unit,
        unitDisplay: 'long',
        maximumFractionDigits: 1,
      });
    },
  };
}

export function createEnglishCountFormatter(singular: string, plural = `${singular}s`): (count: number) => string {
  return (count) => `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

export function createKoreanCountFormatter(noun: string, counter = '개'): (count: number) => string {
  return (count) => `${noun} ${formatNumber(count)}${counter}`;
}

/**
 * `host` with its Hangul labels decoded. Other labels stay in Punycode: Cyrillic, Greek, accented Latin and isolated
 * jamo include homographs of ASCII letters.
 */
export function getDisplayHost(host: string): string {
  return host.replace(/(?<=^|\.)xn--[a-z\d-]+/g, (label) => {
    const decoded = domainToUnicode(label);
    return /^[a-z\d-]*[가-힣][a-z\d가-힣-]*$/.test(decoded) ? decoded : label;
  });
}

/**
 * Decodes Hangul, but no invisible or bidirectional control character. Omits the user name, which could spoof the host.
 */
export function getDisplayUrl(url: string): string {
  const displayUrl = url.replace(
    /^(https?:\/\/)(?:[^/\\?#]*@)?([^/\\?#]*)/,
    (_match, scheme: string, host: string) => (scheme === 'http://' ? scheme : '') + getDisplayHost(host),
  );
  return displayUrl.replace(/(?:%[89a-f][\da-f])+/gi, (escapes) => {
    const text = Buffer.from(escapes.replaceAll('%', ''), 'hex').toString();
    return /^[\p{L}\p{N}]+$/u.test(text) && !/\p{Default_Ignorable_Code_Point}/u.test(text) ? text : escapes;
  });
}
