import { parseAccept } from 'hono/utils/accept';
import { getIdentity } from '../http/authentication.ts';
import type { Identity } from '../http/authenticator.ts';
import type { Form } from '../http/body.ts';
import { type GatewayContext, getHeader, type RequestContext } from '../http/context.ts';
import { getCookie } from '../http/cookies.ts';
import { en, ko, type Messages } from '../i18n/messages.ts';

export const LANGUAGES = { en: { name: 'English', messages: en }, ko: { name: '한국어', messages: ko } };
export type Language = keyof typeof LANGUAGES;
export const THEMES = ['auto', 'light', 'dark'] as const;
export const PREFERENCE_COOKIES = { language: 'kachi-language', theme: 'kachi-theme' };

/** The context of one page request: the caller's identity, the form fields and the display preferences. */
export interface View extends Identity {
  context: RequestContext;
  gateway: GatewayContext;
  form: Form;
  language: Language;
  messages: Messages;
  theme: (typeof THEMES)[number];
  isOperator: boolean;
}

export function createView(context: RequestContext, form: Form = {}): View {
  const { gateway } = context.env;
  const identity = getIdentity(context);
  const languageTags = [
    getCookie(context, PREFERENCE_COOKIES.language),
    ...parseAccept(getHeader(context, 'accept-language') ?? '').map(
      ({ type, q }) => q > 0 && type.split('-')[0].toLowerCase(),
    ),
  ];
  const language = (languageTags.find((tag) => tag && Object.hasOwn(LANGUAGES, tag)) ?? 'en') as Language;
  const theme = THEMES.find((name) => name === getCookie(context, PREFERENCE_COOKIES.theme)) ?? 'auto';
  const { messages } = LANGUAGES[language];
  return {
    context,
    gateway,
    ...identity,
    form,
    language,
    messages,
    theme,
    isOperator: identity.caller.isOperator,
  };
}

/** Prepends `https://` to user input that has no scheme. */
export function addDefaultScheme(text = ''): string {
  const trimmed = text.trim();
  return trimmed === '' || /^[a-z][a-z\d+.-]*:(?!\d)/i.test(trimmed) ? trimmed : `https://${trimmed}`;
}
