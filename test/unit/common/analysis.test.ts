import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Analyser } from '../../../actors/common/analysis/analyser.ts';
import { ANALYSIS_VERSION, createAnalysisConfig } from '../../../actors/common/analysis/config.ts';
import { stripNamespace } from '../../../actors/common/analysis/terms.ts';
import { guessLanguage } from '../../../actors/common/document/language.ts';
import { getHighlightTerms } from '../../../actors/common/matching/query-compiler.ts';
import { createSnippet } from '../../../actors/common/matching/snippet.ts';
import { parseQuery } from '../../../protocol/query/parser.ts';
import { settingsSchema } from '../../../protocol/settings/schema.ts';

const analyser = new Analyser();
const formatTerms = (text, textAnalyser = analyser) => textAnalyser.listTerms(text).map(stripNamespace).join(' ');

test.each([
  ['Running dogs', 'run dog'],
  ['Café NAÏVE Straße İstanbul', 'cafe naiv strass istanbul'],
  ['ＦＵＬＬ　ｗｉｄｔｈ Ｃ＋＋', 'full width c++'],
  ['hy\u00adphen', 'hyphen'],
  ["the magpie's nest, the crow’s", 'the magpi nest the crow'],
  ['74LS288 F16 OS/2 m_data_s', '74ls288 f16 os 2 m data s'],
  ['C++ C# C C++17 count++ a#b', 'c++ c# c c++ 17 count a b'],
  ['Ёлка йод', 'елка йод'],
  ['हिन्दी भाषा', 'हिन्दी भाषा'],
  ['検索ｶﾞイド𠮷', '検 索 ガ イ ド 𠮷'],
  ['검색엔진은 검색 엔진', '검색 엔진 검색 엔진'],
  ['검색엔진은'.normalize('NFD'), '검색 엔진'],
  ['회의 결과 도로 고양이 전문가', '회의 결과 도로 고양이 전문가'],
  ['블록체인 프로그램', '블록 체인 프로그램'],
  ['먹었다 먹는 설정합니다 학생들이', '먹 먹 설정 학생'],
  ['Apache는 2020년에 C++를 (URL)을', 'apach 2020 년 c++ url'],
])('%s has the terms %s', (text, expected) => expect(formatTerms(text)).toBe(expected));

test('a Korean noun has the same terms with any particle, whether or not the tagger knows it', () => {
  const open =
    '회의 결과 도로 까치 고양이 사과 바나나 국가 제주도 쿠버네티스 엘라스틱서치 데이터베이스 똠방각하 나이 프라하';
  const closed = '가을 마을 검색엔진 파이썬 정보검색시스템 책 집 도서관 루씬 플럼버스턴';
  const shared = '의 에 에서 도 만 까지 부터 에게 입니다 들이 처럼 보다';
  for (const [nouns, particles] of [
    [open, `는 가 를 와 로 ${shared}`],
    [closed, `은 이 을 과 ${shared}`],
  ]) {
    for (const noun of nouns.split(' ')) {
      for (const particle of particles.split(' '))
        expect.soft(formatTerms(noun + particle), noun + particle).toBe(formatTerms(noun));
    }
  }
});

test('user dictionary words are not split or stemmed, and the remainder is still analysed', () => {
  const settings = settingsSchema.parse({ analysis: { dictionary: ['Windows', '검색엔진', '둥지로', '검색엔진'] } });
  const customAnalyser = new Analyser(createAnalysisConfig(settings));
  expect(customAnalyser.analysis.dictionary).toEqual(['windows', '검색엔진', '둥지로']);
  expect(formatTerms('windows 한글검색엔진은 둥지로 검색엔진개발을', customAnalyser)).toBe(
    'windows 한글 검색엔진 둥지로 검색엔진 개발',
  );
  expect(settingsSchema.safeParse({ analysis: { dictionary: ['two words'] } }).success).toBe(false);
});

test('a long run of Hangul without spaces is not truncated', () => {
  expect(formatTerms(`${'검색엔진'.repeat(500)}도서관`)).toMatch(/엔진 도서관$/);
});

test('token offsets are ordered and in bounds, and terms are independent of the cache', async () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 4 }),
    fc.constantFrom(
      ' ',
      '검색',
      '엔진은',
      '도로',
      '가',
      '했다',
      'ᄀ',
      'ᅡ',
      'C',
      '++',
      "'s",
      '検',
      'ﾞ',
      '\ud800',
      'dogs',
    ),
  );
  const property = fc.property(fc.array(piece, { maxLength: 12 }), (pieces) => {
    const text = pieces.join('');
    const { count, starts, ends } = analyser.analyse(text);
    for (let token = 0; token < count; token++) {
      expect(starts[token] >= (starts[token - 1] ?? 0) && starts[token] < ends[token]).toBe(true);
      expect(ends[token]).toBeLessThanOrEqual(text.length);
    }
    expect(analyser.listTerms(text)).toEqual(new Analyser().listTerms(text));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('the analysis version covers the libraries that determine terms', () => {
  const readVersion = (name) =>
    JSON.parse(readFileSync(new URL(`../../../node_modules/${name}/package.json`, import.meta.url), 'utf8')).version;
  expect([ANALYSIS_VERSION, readVersion('garu-ko'), readVersion('porter2')]).toEqual([5, '0.3.7', '2.0.0']);
});

test.each([
  ['run', 'She was running, and runs daily.', ['running', 'runs']],
  ['검색 엔진', '이 검색엔진은 빠르다.', ['검색엔진']],
  ['먹다', '밥을 먹었다.', ['먹었다']],
  ['data*', 'A database of data, undated.', ['database', 'data']],
])('a snippet for %s highlights its forms', (query, text, expected) => {
  const { snippet, highlights } = createSnippet(
    analyser,
    text,
    getHighlightTerms({ tree: parseQuery(query) }, analyser),
  );
  expect(snippet).toBe(text);
  expect(highlights.map((range) => snippet.slice(...range))).toEqual(expected);
});

test.each([
  ['Apache HTTP Server를 설치한다', 'ko'],
  ['検索エンジンです', 'ja'],
  ['搜索引擎', 'zh'],
  ['The nest is domed.', 'en'],
  ['Boiling point of water is 100 C', 'en'],
  ['Die Elster baut ein Nest.', undefined],
  ['Сорока строит гнездо, the end', undefined],
])('%s is in the language %s', (text, language) => expect(guessLanguage('', text)).toBe(language));
