export { type ClientOptions, connect, type KachiClient } from './client.ts';
export { type ErrorCode, KachiError } from './errors.ts';
export type { CrawlProgress } from './messages/crawl.ts';
export type { ImportedPage } from './messages/pages.ts';
export type { Hit, QueryReply, QueryRequest } from './messages/query.ts';
export type { ActorKind, Status } from './messages/status.ts';
export { parseQuery } from './query/parser.ts';
export { printQuery, type QueryTree } from './query/tree.ts';
