import { ALERTS_API } from '../../../protocol/messages/alerts.ts';
import type { Watch } from '../../../protocol/messages/subscriptions.ts';
import { validate } from '../../../protocol/validation.ts';
import { withCluster } from '../connection.ts';
import {
  printAddedSubscription,
  printRemovedCount,
  printRunResult,
  printSubscriptions,
  readEmailOption,
  readSubscriptionOptions,
  type SelectionOptions,
  type SubscriptionOptions,
} from './subscriptions.ts';

interface WatchOptions extends SubscriptionOptions {
  selector?: string;
  ignore?: string[];
  exact?: boolean;
}

const describeWatch = ({ url, selector }: Watch): string => (selector ? `${selector} on ${url}` : url);

export async function addWatch(url: string, options: WatchOptions): Promise<void> {
  const { selector, ignore, exact } = options;
  const request = { url, ...readSubscriptionOptions(options), selector, ignore, exact };
  validate(ALERTS_API.addWatch.request, request);
  const watch = await withCluster(options, ['alerts', 'domain'], (client) => client.addWatch(request));
  await printAddedSubscription(watch, `watching ${describeWatch(watch)}`, options);
}

export async function listWatches(target: string | undefined, options: SelectionOptions): Promise<void> {
  const selection = { target, email: readEmailOption(options) };
  const { watches } = await withCluster(options, ['alerts'], (client) => client.listWatches(selection));
  printSubscriptions(watches, 'watch', describeWatch, options);
}

export async function removeWatch(target: string, options: SelectionOptions): Promise<void> {
  const selection = { target, email: readEmailOption(options) };
  printRemovedCount(await withCluster(options, ['alerts'], (client) => client.removeWatch(selection)), options);
}

export async function checkWatches(target: string | undefined, options: SelectionOptions): Promise<void> {
  const selection = { target, email: readEmailOption(options) };
  await printRunResult(
    await withCluster(options, ['alerts', 'domain'], (client) => client.checkWatches(selection)),
    options,
  );
}
