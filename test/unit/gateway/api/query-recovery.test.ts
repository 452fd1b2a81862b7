import { expect, test } from 'vitest';
import { recoverQuery } from '../../../../actors/gateway/api/query-recovery.ts';
import { parseFilter } from '../../../../protocol/query/parser.ts';

test.each([
  ['(magpie -crow', 'magpie', '!crow'],
  ['magpie) NOT crow !raven |', 'magpie', '!crow !raven'],
  ['"magpie -crow', 'magpie', '!crow'],
  ['27" monitor -used -"flat panel"', '27 monitor', '!used !"flat panel"'],
  ['magpie -"crow', 'magpie', '!crow'],
  ['magpie -(crow | rav* -(nest', 'magpie nest', '!crow !rav*'],
  ['-(crow) magpie (', 'magpie', '!crow'],
  ['(grep -r --force -crow', 'grep r --force', '!crow'],
  ['(까치 －까마귀 lang:ko', '까치', '!까마귀 lang:"ko"'],
  ['(egg site:a.test -site:b.a.test title:"a|b"', 'egg', 'site:"a.test" !site:"b.a.test" title:"a|b"'],
  ['(egg site:a.test | nest site:b.test', 'egg nest', '(site:"a.test" | site:"b.test")'],
  ['egg | (title:a title:b', 'egg', 'title:"a" title:"b"'],
  ['type:error after:noon site: -crow', 'type error after noon site', '!crow'],
  ['-crow', '', '!crow'],
  ['monitor | (', 'monitor', ''],
])('recovers %j as the text %j and the constraint %j', (query, text, constraint) =>
  expect(recoverQuery(query)).toEqual({ text, constraint }),
);

test('random input yields a constraint that parses', () => {
  const fragments = [...'"""()|&!--  a1*:', 'site:', 'url:', 'title:', 'link:', ' and ', ' not ', ' OR ', 'crow', '()'];
  let state = 1;
  const pickFragment = () => {
    state = (state * 48_271) % 2_147_483_647;
    return fragments[state % fragments.length];
  };
  for (let iteration = 0; iteration < 2000; iteration++) {
    const query = Array.from({ length: 1 + (iteration % 12) }, pickFragment).join('');
    expect(() => parseFilter(recoverQuery(query).constraint), query).not.toThrow();
  }
});
