import { ALERTS_MESSAGES } from './alerts.ts';
import { CLUSTER_MESSAGES } from './cluster.ts';
import { CRAWL_MESSAGES } from './crawl.ts';
import { ENGINE_MESSAGES } from './engine.ts';
import { FETCH_MESSAGES } from './fetch.ts';
import { QUERY_MESSAGES } from './query.ts';
import { REQUEST_MESSAGES } from './request.ts';
import { SPAM_MESSAGES } from './spam.ts';
import { VALIDATION_MESSAGES } from './validation.ts';
import { VERIFY_MESSAGES } from './verify.ts';

/**
 * The English template of every error and reason that a page can show, by message id. `{name}` is a text parameter,
 * and `{@name}` is a parameter that is itself a message. Stores hold reasons as English text, so a reworded template
 * leaves the stored ones untranslated.
 */
export const MESSAGES = {
  ...ALERTS_MESSAGES,
  ...CLUSTER_MESSAGES,
  ...CRAWL_MESSAGES,
  ...ENGINE_MESSAGES,
  ...FETCH_MESSAGES,
  ...QUERY_MESSAGES,
  ...REQUEST_MESSAGES,
  ...SPAM_MESSAGES,
  ...VALIDATION_MESSAGES,
  ...VERIFY_MESSAGES,
};

export type MessageId = keyof typeof MESSAGES;

type ParameterName<Template> = Template extends `${string}{${infer Name}}${infer Rest}`
  ? (Name extends `@${infer NestedName}` ? NestedName : Name) | ParameterName<Rest>
  : never;

type MessageArguments<Id extends MessageId> = [ParameterName<(typeof MESSAGES)[Id]>] extends [never]
  ? []
  : [parameters: Record<ParameterName<(typeof MESSAGES)[Id]>, string | number | undefined>];

export const PLACEHOLDER = /\{(@?\w+)\}/g;

/** The English text of the message `id`. */
export function formatMessage<Id extends MessageId>(id: Id, ...[parameters]: MessageArguments<Id>): string {
  const values: Record<string, unknown> = parameters ?? {};
  return MESSAGES[id].replace(PLACEHOLDER, (_, name: string) => String(values[name.replace('@', '')]));
}
