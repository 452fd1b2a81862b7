import type { Profile, Selection } from '../../../protocol/messages/subscriptions.ts';
import { withCluster } from '../connection.ts';
import {
  printAddedSubscription,
  printRemovedCount,
  printRunResult,
  printSubscriptions,
  readEmailOption,
  readEnginesOption,
  readSubscriptionOptions,
  type SelectionOptions,
  type SubscriptionOptions,
} from './subscriptions.ts';

interface SavedQueryOptions extends SubscriptionOptions {
  subject?: string;
  engines?: string;
}

/** A saved query is called a profile in the commands and the protocol. It follows a query or a catalogue subject. */
const describeSavedQuery = ({ query, subject }: Profile): string => query ?? `the subject ${subject}`;

function readSelection(words: string[], options: SelectionOptions): Selection {
  return { target: words.length > 0 ? words.join(' ') : undefined, email: readEmailOption(options) };
}

export async function addSavedQuery(words: string[], options: SavedQueryOptions): Promise<void> {
  const query = words.length > 0 ? words.join(' ') : undefined;
  const request = {
    query,
    subject: options.subject,
    engines: readEnginesOption(options),
    afterRefresh: options.every === undefined,
    ...readSubscriptionOptions(options),
  };
  const savedQuery = await withCluster(options, ['alerts'], (client) => client.addProfile(request));
  await printAddedSubscription(savedQuery, `following ${describeSavedQuery(savedQuery)}`, options);
}

export async function listSavedQueries(words: string[], options: SelectionOptions): Promise<void> {
  const selection = readSelection(words, options);
  const { profiles } = await withCluster(options, ['alerts'], (client) => client.listProfiles(selection));
  printSubscriptions(profiles, 'profile', describeSavedQuery, options);
}

export async function removeSavedQuery(words: string[], options: SelectionOptions): Promise<void> {
  const selection = { email: readEmailOption(options), target: words.join(' ') };
  printRemovedCount(await withCluster(options, ['alerts'], (client) => client.removeProfile(selection)), options);
}

export async function runSavedQueries(words: string[], options: SelectionOptions): Promise<void> {
  const selection = readSelection(words, options);
  await printRunResult(await withCluster(options, ['alerts'], (client) => client.runProfiles(selection)), options);
}
