import { expect, test } from 'vitest';
import { z } from 'zod';
import { KOREAN_MESSAGES, translateToKorean } from '../../../../actors/gateway/i18n/catalog/index.ts';
import { formatMessage, MESSAGES, PLACEHOLDER } from '../../../../protocol/catalog/index.ts';
import { parseMessage } from '../../../../protocol/catalog/parse.ts';
import { duration, webUrl, wholeNumber } from '../../../../protocol/settings/values.ts';
import { listValidationIssues } from '../../../../protocol/validation.ts';

const getPlaceholders = (template) => [...new Set([...template.matchAll(PLACEHOLDER)].map(([, name]) => name))].sort();
const translate = (text) =>
  translateToKorean(text, '오류')
    .map((segment) => (segment.detail ? `<${segment.detail}>` : segment))
    .join('');

test('every message round-trips, and has the same parameters in both languages', () => {
  for (const [id, template] of Object.entries(MESSAGES)) {
    const placeholders = getPlaceholders(template);
    expect(getPlaceholders(KOREAN_MESSAGES[id]), id).toEqual(placeholders);
    const parameters = Object.fromEntries(
      placeholders.map((name) =>
        name.startsWith('@') ? [name.slice(1), formatMessage('spam.linkFarm')] : [name, `값-${name}`],
      ),
    );
    const text = formatMessage(id, parameters);
    expect(parseMessage(text), text).toEqual({ id, parameters });
    const korean = KOREAN_MESSAGES[id].replace(
      PLACEHOLDER,
      (_, name) => parameters[name] ?? KOREAN_MESSAGES['spam.linkFarm'],
    );
    expect(translate(text)).toBe(text.endsWith('.') ? `${korean}.` : korean);
  }
});

test('no Korean template puts a particle after a parameter, whose final consonant is unknown', () => {
  const particle = /\}"?(은|는|이|가|을|를|와|과|로|으로)(?![가-힣])/;
  expect(Object.values(KOREAN_MESSAGES).filter((template) => particle.test(template))).toEqual([]);
});

test.each([
  [
    'It redirects to https://a.test/. There: It is spam by the rule link farm: it says "For sale. Call us". Its site is paused',
    'https://a.test/ 주소로 리디렉션됩니다. 이동한 주소의 상태: 링크 팜 규칙에 따라 스팸으로 분류했습니다: "For sale. Call us" 문구가 있습니다. 사이트가 일시 중지되어 있습니다',
  ],
  [
    'It answered HTTP 401. Check its key. It is suspended for 9 s more.',
    '엔진이 HTTP 401 코드로 응답했습니다. 키를 확인하세요. 9초 뒤에 다시 요청합니다.',
  ],
  [
    'The server cannot be reached: connect ECONNREFUSED 127.0.0.1:9',
    '서버에 연결할 수 없습니다: 서버가 연결을 거부했습니다 (기술 정보: <connect ECONNREFUSED 127.0.0.1:9>)',
  ],
  [
    '2 notices could not be delivered: a webhook answered 500; the mail server answered 550.',
    '알림 2건을 전달하지 못했습니다: 웹훅이 500 코드로 응답했습니다; 메일 서버가 550 코드로 응답했습니다.',
  ],
  ['It broke. Read or write failed.', '오류 (기술 정보: <It broke. Read or write failed.>)'],
])('translates %s', (english, korean) => {
  expect(translate(english)).toBe(korean);
});

test.each([
  [z.string(), undefined],
  [z.string().min(1), ''],
  [z.string().max(2), 'abc'],
  [z.int().max(1000), 1001],
  [z.int(), Number.NaN],
  [z.enum(['x', 'y', 'z']), '값. 값'],
  [z.email(), '값'],
  [webUrl, 'http://'],
  [duration, '값'],
  [wholeNumber(1), '값'],
])('translates validation problem %#', (schema, value) => {
  const problems = listValidationIssues(z.strictObject({ field: schema }), { field: value, feld: 1 });
  const korean = translate(problems.map(({ message }) => message).join(' '));
  expect(korean).toMatch(/^"field" 항목: .* "field" 항목을 찾으셨나요\?$/);
  expect(korean).not.toMatch(/기술 정보|[a-z]{2} [a-z]{2}/);
});

test('repetitive text of any length takes bounded CPU time', () => {
  const before = process.cpuUsage();
  for (const unit of ['There: ', 'There: It ', '"a" or ', 'It says: a. ', '"\\', 'must be a, not ', '. ']) {
    for (const count of [20, 500, 100_000]) expect(translate(unit.repeat(count))).toMatch(/[가-힣]/);
  }
  expect(process.cpuUsage(before).user / 1000).toBeLessThan(2000);
});
