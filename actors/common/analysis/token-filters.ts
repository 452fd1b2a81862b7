import { stem } from 'porter2';
import { STEM_PREFIX } from './terms.ts';

const ASCII_ONLY = /^[\0-\x7f]*$/;
const IGNORABLE = /\p{Default_Ignorable_Code_Point}/gu;
/**
 * Only Latin and Greek diacritics are removed, since in other scripts a mark changes the letter. Russian ё folds to е.
 */
const ACCENTS = /(?<=[\p{sc=Latin}\p{sc=Greek}е])\p{Mn}+/gu;
const LETTER_FOLDINGS: Record<string, string> = {
  ß: 'ss',
  æ: 'ae',
  œ: 'oe',
  ø: 'o',
  ł: 'l',
  đ: 'd',
  ð: 'd',
  ı: 'i',
  ς: 'σ',
};
const FOLDED_LETTER = new RegExp(`[${Object.keys(LETTER_FOLDINGS).join('')}]`, 'g');
const HANGUL_ONLY = /^[가-힣]*$/;

/** Folds the case, width, Unicode composition and diacritics of `word`. */
export function foldWord(word: string): string {
  if (ASCII_ONLY.test(word)) return word.toLowerCase();
  if (HANGUL_ONLY.test(word)) return word;
  const unaccented = word.replace(IGNORABLE, '').normalize('NFKD').toLowerCase().replace(ACCENTS, '');
  return unaccented.replace(FOLDED_LETTER, (letter) => LETTER_FOLDINGS[letter]).normalize('NFC');
}

/** The Porter2 stem term of a folded `word`. A word with a character outside a to z is not stemmed. */
export function stemWord(word: string): string {
  return /^[a-z]+$/.test(word) ? STEM_PREFIX + stem(word) : word;
}

const ENGLISH_STOP_WORDS = `
  a about above after again against all almost along already also although always am among an and another any anyone
  anything are around as at be because been before being below between both but by can cannot could did do does doing
  done down during each either else enough especially etc even ever every few for from further get give had has have
  having he her here hers him his how however i if in into is it its itself just may me might more most much must my
  neither no nor not now of off often on once only onto or other others our out over per perhaps please quite rather
  really s same shall she should since so some something such t than that the their them themselves then there thereby
  therefore these they this those though through thus to too toward under until up upon us very via want was we were
  what whatever when where whereas whether which while who whom whose why will with within without would yet you your`;

/** In analysed form, so verbs are listed by their roots. */
const KOREAN_STOP_WORDS = `
  것 수 등 및 그 이 저 때 중 하 있 되 않 없 같 대하 위하 따르 통하 관하 어떤 어떻 어떠 어떠하 어느 무엇 뭐 무슨 누구 언제 어디
  얼마 얼마나 몇 왜 그리고 그래서 그러나 하지만 또는 또한 또 주`;

const STOP_TERMS = new Set(`${ENGLISH_STOP_WORDS} ${KOREAN_STOP_WORDS}`.trim().split(/\s+/).map(stemWord));

/** Whether `term` is omitted from ranking in a long query. Stop words are still indexed, so phrases match them. */
export function isStopTerm(term: string): boolean {
  return STOP_TERMS.has(term);
}
