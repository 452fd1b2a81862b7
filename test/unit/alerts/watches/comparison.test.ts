import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { comparePage } from '../../../../actors/alerts/watches/comparison.ts';
import { extractFullText } from '../../../../actors/common/document/html/parser.ts';
import { compress } from '../../../../actors/common/storage/compression.ts';

const NOW = Date.parse('2026-03-03T09:41:10Z');
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** Returns the diff lines from `before` to `after`, or undefined. `refetched` is the second fetch of `after`. */
async function getDiffLines(before, after, options = {}) {
  const { refetched = after, elapsedMs = DAY, now = NOW, type = 'text/html', selector, releaseText, ...rest } = options;
  const rules = { ignore: [], exact: false, ...rest };
  const createResponse = (body) => ({
    url: 'https://example.org/',
    status: 200,
    headers: { 'content-type': `${type}; charset=utf-8` },
    body: Buffer.from(body),
    fetchedAt: now,
  });
  const text = releaseText
    ? compress(Buffer.from(releaseText))
    : (await comparePage({ response: createResponse(before), selector, rules })).text;
  const baseline = { text, fetchedAt: now - elapsedMs, hasInputLabels: !releaseText };
  const [response, secondResponse] = [after, refetched].map(createResponse);
  const { diff, problem } = await comparePage({ response, secondResponse, selector, rules, baseline });
  expect(problem).toBeUndefined();
  return diff?.lines.map((line) => `${line.type} ${line.text}`.trim());
}

describe('a value', () => {
  it.each([
    ['Deadline: 2027-01-15 17:59', 'Deadline: 2027-01-29 17:59'],
    ['The train leaves at 23:12', 'The train leaves at 22:47'],
    ['Prices as of 1 March', 'Prices as of 1 June'],
    ['30분 전 입실', '10분 전 입실'],
    ['10분 전 입실', '30분 전 입실'],
    ['Next session: Biology', 'Next session: Chemistry'],
    ['code: SAVE10JAN', 'code: XMAS25NOW'],
    ['commit 9f86d081884c7d659a2f', 'commit 2c26b46b68ffc68ff99b'],
    ['Last updated: 2026-01-05', 'Last updated: 2026-03-03'],
    ['Opens 09:10', 'Opens 09:41'],
    ['Opens 9:41 pm', 'Opens 9:41 am'],
    ['Seats: 2', 'Seats: 3'],
    ['Version 2.10.3', 'Version 2.10.4'],
    ['3일 전시', '9일 전시'],
  ])('that goes from "%s" to "%s" is an edit', async (before, after) => {
    for (const elapsedMs of [2000, HOUR, DAY])
      expect(await getDiffLines(before, after, { elapsedMs })).toEqual([`removed ${before}`, `added ${after}`]);
  });

  it.each([
    ['Seoul 18:34', 'Seoul 18:41', 7 * MINUTE],
    ['Delhi 2:11 pm', 'Delhi 3:11 pm', HOUR],
    ['at 2026-03-02T08:41:09.120Z', 'at 2026-03-03T09:41:10.007Z', DAY + HOUR],
    ['Mon, 02 Mar 2026 23:41:10 GMT', 'Tue, 03 Mar 2026 09:41:10 GMT', 10 * HOUR],
    ['Today is Monday, March 2, 2026', 'Today is Tuesday, March 3, 2026', DAY],
    ['2026년 3월 2일 (월) 오후 11시 41분', '2026년 3월 3일 (화) 오후 6시 41분', 19 * HOUR],
    ['Posted just now', 'Posted 5 minutes ago', 5 * MINUTE],
    ['Posted 59 min ago', 'Posted about an hour ago', 10 * MINUTE],
    ['Posted 23h ago', 'Posted yesterday', HOUR],
    ['방금 전 작성', '3분 전 작성', 3 * MINUTE],
    ['23시간 전', '2일 전', DAY],
  ])('that goes from "%s" to "%s" tracks the fetch time', async (before, after, elapsedMs) => {
    expect(await getDiffLines(before, after, { elapsedMs })).toBeUndefined();
    expect(await getDiffLines(before, after, { elapsedMs, exact: true })).toHaveLength(2);
  });

  it.each([
    ['Visitors: 999', 'Visitors: 1,204', 'Visitors: 1,205'],
    ['csrf=k3j9+0a==', 'csrf=zz/qrvwx', 'csrf=A8hn-4W='],
    ['Tip: wash your hands', 'Tip: sleep', 'Tip: drink water daily, too'],
  ])('that goes from "%s" to "%s" and at once to "%s" is volatile', async (before, after, refetched) => {
    expect(await getDiffLines(before, after, { refetched })).toBeUndefined();
  });

  it('that is volatile hides no edit in its line', async () => {
    const after = 'Price 120, request b2';
    for (const before of ['Price 100, request a1', 'Price 120, request a1 (sale)'])
      expect(await getDiffLines(before, after, { refetched: 'Price 120, request c3' })).toHaveLength(2);
  });

  it('that is a clock or a random token gives no diff at any time, and hides no edit', async () => {
    const time = fc.integer({ min: 1e12, max: 2e12 });
    const tokens = fc.uniqueArray(fc.uuid(), { minLength: 3, maxLength: 3 });
    const render = (now, token, price) => `${new Date(now).toUTCString()} ${token} costs ${price}`;
    const property = fc.asyncProperty(
      time,
      fc.nat(400 * DAY),
      tokens,
      fc.nat(1),
      async (now, elapsedMs, [a, b, c], price) => {
        const options = { refetched: render(now + 1100, c, price), now, elapsedMs };
        const lines = await getDiffLines(render(now - elapsedMs, a, 0), render(now, b, price), options);
        expect(lines !== undefined).toBe(price === 1);
      },
    );
    await fc.assert(property, { seed: 7 });
  });
});

it.each([
  ['<button disabled>Sold out</button>', '<button>Add to cart</button>'],
  ['<input type="submit" value="Sold out" disabled>', '<input type="submit" value="Add to cart">'],
])('the label of %s counts', async (before, after) => {
  const lines = await getDiffLines(`<p>Tea</p><form>${before}</form>`, `<p>Tea</p><form>${after}</form>`);
  expect(lines).toEqual(['same Tea', 'removed Sold out', 'added Add to cart']);
});

describe('JSON', () => {
  const type = 'application/json';
  const data = { name: 'a, "b": {c}', sizes: [1, 2], empty: {} };

  it('that is only reindented has not changed', async () => {
    expect(await getDiffLines(JSON.stringify(data), JSON.stringify(data, null, 2), { type })).toBeUndefined();
  });

  it('shows the member that changed, beyond the precision of a double too', async () => {
    const lines = await getDiffLines('{"id":9007199254740992}', '{"id":9007199254740993}', { type });
    expect(lines).toEqual(['same {', 'removed "id": 9007199254740992', 'added "id": 9007199254740993', 'same }']);
  });

  it('is matched by patterns as the server formats it', async () => {
    expect(await getDiffLines('{"a":1,"ts":1}', '{"a":1,"ts":2}', { type, ignore: ['"ts":\\d+'] })).toBeUndefined();
  });
});

const renderTable = (price) =>
  `<table><tr><th>Item<th>Price<th>Stock</tr>\n<tr> <td>Tea</td> <td><p>${price}</td><td></td><td>yes</td></tr><tr><td>Milk<td>30<td>no</table>`;

it('a changed table cell is shown in its row', async () => {
  expect(await getDiffLines(renderTable(100), renderTable(120))).toEqual([
    'same Item | Price | Stock',
    'removed Tea | 100 | yes',
    'added Tea | 120 | yes',
    'same Milk | 30 | no',
  ]);
});

it('a baseline from 0.1.0 differs only where the page does', async () => {
  const render = (price) => `${renderTable(price)}Order <input type="submit" value="Buy"> today`;
  const releaseText = extractFullText(render(100)).text;
  expect(releaseText).toBe('Item\nPrice\nStock\nTea\n100\nyes\nMilk\n30\nno\nOrder\ntoday');
  expect(await getDiffLines(undefined, render(100), { releaseText })).toBeUndefined();
  expect(await getDiffLines(undefined, render(120), { releaseText })).toContain('added Tea | 120 | yes');
  const json = '{"a":[1,2]}';
  expect(await getDiffLines(undefined, json, { releaseText: json, type: 'application/json' })).toBeUndefined();
});
