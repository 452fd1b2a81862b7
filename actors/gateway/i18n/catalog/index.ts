import { STATUS_CODES } from 'node:http';
import { type MessageId, PLACEHOLDER } from '../../../../protocol/catalog/index.ts';
import { parseMessage, splitMessages } from '../../../../protocol/catalog/parse.ts';
import type { ErrorCode } from '../../../../protocol/errors.ts';
import * as alerts from './alerts.ts';
import * as cluster from './cluster.ts';
import * as crawl from './crawl.ts';
import * as engine from './engine.ts';
import * as fetch from './fetch.ts';
import * as query from './query.ts';
import * as request from './request.ts';
import * as spam from './spam.ts';
import * as validation from './validation.ts';
import * as verify from './verify.ts';

/** Each Korean template omits its final period, which follows the English text. No particle follows a parameter. */
export const KOREAN_MESSAGES: Record<MessageId, string> = {
  ...alerts.ko,
  ...cluster.ko,
  ...crawl.ko,
  ...engine.ko,
  ...fetch.ko,
  ...query.ko,
  ...request.ko,
  ...spam.ko,
  ...validation.ko,
  ...verify.ko,
};

/** The fallback text, by error code, for a message that is not in the catalog. */
export const KOREAN_ERROR_CODES: Record<ErrorCode, string> = {
  syntax: '검색어를 해석할 수 없습니다',
  bad_request: '요청이 올바르지 않습니다',
  bad_setting: '설정이 올바르지 않습니다',
  too_large: '요청이나 응답이 한도를 넘습니다',
  not_found: '요청한 대상이 없습니다',
  denied: '권한이 없습니다',
  overloaded: '처리할 요청이 너무 많습니다',
  unavailable: '지금은 서비스를 사용할 수 없습니다',
  timeout: '제한 시간 안에 응답이 없었습니다',
  not_owner: '도메인이 다른 저장소로 옮겨졌습니다',
  failed: '작업을 마치지 못했습니다',
};

/** Translated text, or the untranslated `detail` from a library, a remote server or an internal error. */
export type TextSegment = string | { detail: string };

/** Node's network and TLS errors, by the code or the phrase in their message. The first match applies. */
const NETWORK_ERRORS: [pattern: RegExp, korean: string][] = [
  [/\bECONNREFUSED\b/, '서버가 연결을 거부했습니다'],
  [/\b(ENOTFOUND|EAI_AGAIN)\b/, '호스트 이름을 찾을 수 없습니다'],
  [/\b(ECONNRESET|EPIPE|other side closed)\b/, '연결이 끊어졌습니다'],
  [/\b(ETIMEDOUT|Timeout Error)\b/, '연결 제한 시간을 넘겼습니다'],
  [/\b(EHOSTUNREACH|ENETUNREACH)\b/, '서버로 가는 네트워크 경로가 없습니다'],
  [/\bcertificate\b/, '서버 인증서를 신뢰할 수 없습니다'],
];

const KOREAN_STATUS_PHRASES: Record<string, string> = {
  400: '잘못된 요청',
  401: '인증 필요',
  403: '접근 금지',
  404: '페이지를 찾을 수 없음',
  410: '삭제된 페이지',
  429: '요청이 너무 많음',
  451: '법적 사유로 차단됨',
  500: '서버 내부 오류',
  502: '게이트웨이 오류',
  503: '서비스를 사용할 수 없음',
  504: '게이트웨이 시간 초과',
};
/** A link check gives the reason phrase of an HTTP status as its reason. */
const REASON_PHRASES = new Map(
  Object.entries(STATUS_CODES).map(([status, phrase]) => [phrase, KOREAN_STATUS_PHRASES[status] ?? `HTTP ${status}`]),
);

const MAX_NESTING_DEPTH = 8;

/** Translates a sequence of English messages. `fallback` introduces each part that is not in the catalog. */
export function translateToKorean(text: string, fallback: string, depth = 0): TextSegment[] {
  const phrase = REASON_PHRASES.get(text);
  if (phrase) return [phrase];
  return splitMessages(text).flatMap((part, index): TextSegment[] => {
    const separator = index > 0 ? ' ' : '';
    const message = depth < MAX_NESTING_DEPTH ? parseMessage(part) : undefined;
    if (!message) {
      const summary = NETWORK_ERRORS.find(([pattern]) => pattern.test(part))?.[1] ?? fallback;
      return [`${separator}${summary} (기술 정보: `, { detail: part }, ')'];
    }
    const segments = KOREAN_MESSAGES[message.id].split(PLACEHOLDER).flatMap((token, tokenIndex) => {
      if (tokenIndex % 2 === 0) return token;
      return token.startsWith('@')
        ? translateNested(message.parameters[token.slice(1)], depth + 1)
        : message.parameters[token];
    });
    return [separator, ...segments, part.endsWith('.') ? '.' : ''];
  });
}

/** A nested parameter is one message, or a semicolon-separated list of messages. */
function translateNested(text: string, depth: number): TextSegment[] {
  const items = text.split('; ');
  return (items.every((item) => parseMessage(item)) ? items : [text]).flatMap((item, index) => [
    index > 0 ? '; ' : '',
    ...translateToKorean(item, '오류', depth),
  ]);
}
