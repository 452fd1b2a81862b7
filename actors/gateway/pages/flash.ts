import { getHeader } from '../http/context.ts';
import { deleteCookie, getCookie, getPortCookieName, setCookie } from '../http/cookies.ts';
import { sendRedirect } from '../http/response.ts';
import { type Content, renderNotice } from './components.ts';
import type { View } from './view.ts';

const FLASH_COOKIE = 'kachi-flash';
const FLASH_TTL_SECONDS = 60;
/** A cookie holds 4,096 bytes, and a percent-encoded Hangul syllable takes 9. */
const MAX_FLASH_LENGTH = 400;
const SEVERITIES = ['success', 'warning', 'error'] as const;

/** Redirects to `location`, which shows `message` once. The message is in a cookie, so a link cannot forge it. */
export function redirectWithFlash(
  { context }: View,
  location: string,
  message: string,
  severity: (typeof SEVERITIES)[number] = 'success',
): Response {
  const text = message.length > MAX_FLASH_LENGTH ? `${message.slice(0, MAX_FLASH_LENGTH).toWellFormed()}…` : message;
  setCookie(context, getPortCookieName(context, FLASH_COOKIE), `${severity}:${text}`, FLASH_TTL_SECONDS);
  return sendRedirect(context, location);
}

/**
 * Renders and clears the pending flash message. A script's request, such as an auto-refresh in another tab, leaves it
 * pending.
 */
export function consumeFlash({ context }: View): Content {
  if (!getHeader(context, 'cookie') || getHeader(context, 'x-requested-with')) return undefined;
  const name = getPortCookieName(context, FLASH_COOKIE);
  const value = getCookie(context, name);
  if (!value) return undefined;
  deleteCookie(context, name);
  const severity = SEVERITIES.find((candidate) => value.startsWith(`${candidate}:`));
  return severity && renderNotice(severity, value.slice(severity.length + 1));
}
