import { expect, test } from 'vitest';
import { getDisplayUrl } from '../../../../actors/gateway/i18n/format.ts';

test('a displayed URL decodes Hangul, but no control or invisible character', () => {
  expect(getDisplayUrl('https://a.example/%EA%B9%8C%EC%B9%98/%E2%80%AE/%E3%85%A4/%B1%EE%2F')).toBe(
    'a.example/까치/%E2%80%AE/%E3%85%A4/%B1%EE%2F',
  );
});

test.each([
  ['http://www.까치-2.한국:8080/xn--hl0bk86b', 'http://www.까치-2.한국:8080/xn--hl0bk86b'],
  ['https://까치.test@evil.example/', 'evil.example/'],
  ['https://аррӏе.까치.test/', 'xn--80ak6aa92e.까치.test/'],
])('%s is displayed as %s', (url, expected) => expect(getDisplayUrl(new URL(url).href)).toBe(expected));

test.each(['gㅇㅇgle.test', '까치а.test', 'pàypal.test'])('the homograph host %s stays in Punycode', (host) =>
  expect(getDisplayUrl(new URL(`https://${host}`).href)).toMatch(/^xn--[a-z\d-]+\.test\/$/),
);
