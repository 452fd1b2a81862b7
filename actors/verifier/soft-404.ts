import type { Document } from '../common/document/document.ts';

const RESOURCE_NOUN = '(?:page|file|article|post|document|content|product|item|url|resource)';
const NOT_FOUND = [
  `(?:(?:the|this|that) )?(?:requested )?(?:${RESOURCE_NOUN} )?(?:was |is )?not found`,
  `(?:(?:the|this|that) )?${RESOURCE_NOUN} (?:does not|doesn t|no longer) exists?`,
  `(?:(?:the|this|that) )?${RESOURCE_NOUN} (?:cannot|can t|could not|couldn t) be found`,
  `no such ${RESOURCE_NOUN}`,
  'nothing (?:was )?found',
  '(?:요청하신 )?페이지를 찾을 수 없(?:습니다|음|어요)',
  '(?:존재하지 않는|없는|삭제된) (?:페이지|게시물|게시글|글)(?:입니다)?',
].join('|');
const STATUS_CODE = '(?:http )?(?:error )?404(?: error| 오류| 에러)?';
const APOLOGY = '(?:(?:oops|sorry|whoops|error|죄송합니다) )?';

/** Must match a whole heading or title segment, so "How to fix 404 Not Found" does not match. */
const ERROR_HEADLINE = new RegExp(
  `^${APOLOGY}(?:${STATUS_CODE}(?: (?:${NOT_FOUND}))?|(?:${NOT_FOUND})(?: ${STATUS_CODE})?)$`,
);
const ERROR_SENTENCE = new RegExp(
  `${RESOURCE_NOUN} (?:that )?you(?: re| are| were| have)? (?:looking for|requested|asked for) ` +
    '(?:was not found|(?:cannot|can t|could not|couldn t) be found|(?:does not|doesn t|no longer) exist|is no longer|(?:has|may have|might have) been (?:re)?moved)|' +
    `requested ${RESOURCE_NOUN} (?:\\S+ ){0,8}?(?:was not found|could not be found|does not exist)|` +
    `we (?:cannot|can t|could not|couldn t) find (?:the|that|this) ${RESOURCE_NOUN}|` +
    '페이지를 찾을 수 없습니다|(?:페이지|게시물|게시글)[가이] 존재하지 않습니다',
);

/** Error pages are short. A longer page with such a title is an article about the error. */
const MAX_LENGTH_FOR_HEADLINE = 1200;
const MAX_LENGTH_FOR_SENTENCE = 500;

const normaliseText = (text: string): string =>
  text
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, ' ')
    .trim();

/** Whether a page with status 200 is a "not found" error page. */
export function isSoft404({ title, text, headings = [] }: Document): boolean {
  if (text.length > MAX_LENGTH_FOR_HEADLINE) return false;
  const headlines = [title, ...title.split(/\s[-–—·»]\s|\|/), headings[0] ?? '', text.trimStart().split('\n', 1)[0]];
  const isErrorHeadline = (line: string): boolean => ERROR_HEADLINE.test(normaliseText(line));
  // A bare "404" may be an issue, room or page number, so the text must also say "not found".
  const [errorHeadline] = headlines
    .filter(isErrorHeadline)
    .filter((line) => /\p{L}/u.test(line) || /not found|찾을 수 없/i.test(text));
  return (
    errorHeadline !== undefined || (text.length <= MAX_LENGTH_FOR_SENTENCE && ERROR_SENTENCE.test(normaliseText(text)))
  );
}
