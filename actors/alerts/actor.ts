import { ALERTS_API as API } from '../../protocol/messages/alerts.ts';
import type { Selection } from '../../protocol/messages/subscriptions.ts';
import { mapConcurrent } from '../common/async/concurrency.ts';
import type { ActorSpec, Runtime } from '../runtime/runtime.ts';
import type { AlertsContext } from './context.ts';
import { NotificationArchive } from './notifications/archive.ts';
import { LinkSigner } from './notifications/link-signer.ts';
import { getSubscriptionKeys } from './notifications/notification.ts';
import { Outbox } from './notifications/outbox.ts';
import { SavedQueries } from './saved-queries/saved-queries.ts';
import { QuerySearcher } from './saved-queries/searcher.ts';
import type { NotificationContent } from './schema.ts';
import { SubjectCatalog } from './subjects/catalog.ts';
import { PendingSubscriptions } from './subscriptions/pending-subscriptions.ts';
import { SubscriptionRemover, UNSUBSCRIBE_PURPOSES } from './subscriptions/remover.ts';
import { requireMatch } from './subscriptions/subscription.ts';
import { Watches } from './watches/watches.ts';

/** For requests that read every record, or that an anonymous visitor can send. */
const SMALL_MAILBOX = { concurrency: 4, capacity: 256 };

interface Services {
  watches: Watches;
  savedQueries: SavedQueries;
  catalog: SubjectCatalog;
  pendingSubscriptions: PendingSubscriptions;
  remover: SubscriptionRemover;
  archive: NotificationArchive;
  outbox: Outbox;
}

export async function start(runtime: Runtime, { id, isScheduled }: ActorSpec<'alerts'>): Promise<void> {
  const links = new LinkSigner(runtime);
  const context: AlertsContext = { runtime, links, claimantId: `${runtime.machine} ${id} ${runtime.dataDirectory}` };
  const services = createServices(context);
  const { watches, savedQueries, catalog, pendingSubscriptions, outbox } = services;
  registerHandlers(context, services);
  if (isScheduled) {
    links.trackGatewayUrl();
    for (const { scheduler } of [outbox, watches, savedQueries, catalog, pendingSubscriptions])
      scheduler.runSchedule().catch(runtime.fail);
  }
  runtime.announce('alerts', id, () => ({
    state: 'ready',
    watches: watches.scheduler.jobCount,
    readers: savedQueries.scheduler.jobCount,
    subjects: catalog.scheduler.jobCount,
    waiting: outbox.scheduler.jobCount,
    checks: watches.checkCount,
    profileRuns: savedQueries.runCount,
    sent: outbox.sentCount,
    problem: outbox.problem,
  }));
}

function createServices(context: AlertsContext): Services {
  const archive = new NotificationArchive(context);
  const outbox: Outbox = new Outbox(context, archive, isSubscribed);
  const searcher = new QuerySearcher(context);
  const catalog = new SubjectCatalog(context, searcher);
  const watches = new Watches(context, outbox);
  const savedQueries = new SavedQueries(context, outbox, searcher, catalog);
  const pendingSubscriptions = new PendingSubscriptions(context, outbox, watches, savedQueries);
  const remover = new SubscriptionRemover(watches, savedQueries, archive, outbox);
  catalog.onRefresh = (path) => savedQueries.scheduleFollowers(path);

  async function isSubscribed(content: NotificationContent): Promise<boolean> {
    if (content.kind === 'confirmation') return pendingSubscriptions.isPending(content.key);
    if (content.kind === 'ended') return true;
    const table = content.kind === 'digest' ? savedQueries.table : watches.scheduler.table;
    for (const key of getSubscriptionKeys(content)) if (await table.get(key)) return true;
    return false;
  }

  return { watches, savedQueries, catalog, pendingSubscriptions, remover, archive, outbox };
}

/** The handler table: every request that an alerts actor serves. */
function registerHandlers({ runtime, links }: AlertsContext, services: Services): void {
  const { watches, savedQueries, catalog, pendingSubscriptions, remover, archive, outbox } = services;

  async function removeSelected(
    collection: Watches | SavedQueries,
    noun: string,
    selection: Selection,
  ): Promise<{ removed: number }> {
    const keys = (await collection.find(selection)).map(([key]) => key);
    requireMatch(keys, noun, selection);
    await remover.remove(collection, keys);
    return { removed: keys.length };
  }

  runtime.serve(API.addWatch, {}, (request) => watches.add(request));
  runtime.serve(API.listWatches, SMALL_MAILBOX, async ({ offset, limit, ...selection }) => {
    const records = await watches.find(selection);
    return { watches: await watches.describeAll(records.slice(offset).slice(0, limit)), total: records.length };
  });
  runtime.serve(API.removeWatch, SMALL_MAILBOX, (selection) => removeSelected(watches, 'watch', selection));
  runtime.serve(API.checkWatches, SMALL_MAILBOX, (selection) => watches.checkNow(selection));

  runtime.serve(API.addProfile, {}, (request) => savedQueries.add(request));
  runtime.serve(API.listProfiles, SMALL_MAILBOX, async ({ offset, limit, ...selection }) => {
    const records = await savedQueries.find(selection);
    return { profiles: await savedQueries.describeAll(records.slice(offset).slice(0, limit)), total: records.length };
  });
  runtime.serve(API.removeProfile, SMALL_MAILBOX, (selection) => removeSelected(savedQueries, 'profile', selection));
  runtime.serve(API.runProfiles, SMALL_MAILBOX, (selection) => savedQueries.runSelected(selection));

  runtime.serve(API.addSubject, {}, (request) => catalog.add(request));
  runtime.serve(API.listSubjects, SMALL_MAILBOX, async (_, caller) => ({ subjects: await catalog.list(caller) }));
  runtime.serve(API.showSubject, SMALL_MAILBOX, (request, caller) => catalog.showSubject(request, caller));
  runtime.serve(API.removeSubject, SMALL_MAILBOX, async ({ path }) => {
    const notificationIds = await remover.removeFollowers(await catalog.listPaths(path));
    const removed = await catalog.remove(path);
    return { removed, followers: notificationIds.length, delivery: await outbox.flush(notificationIds, []) };
  });
  runtime.serve(API.refreshSubjects, SMALL_MAILBOX, async ({ path }, caller) => {
    const paths = await catalog.listPaths(path);
    await catalog.refresh(paths);
    const { delivery } = await savedQueries.runAndDeliver(
      (await mapConcurrent(paths, (each) => savedQueries.listFollowers(each))).flat(),
    );
    return { subjects: await catalog.describeSubjects(paths, caller), delivery };
  });

  runtime.serve(API.subscribe, SMALL_MAILBOX, (request, caller) =>
    pendingSubscriptions.requestSubscription(request, caller.key).then(() => ({})),
  );
  runtime.serve(API.confirmSubscription, SMALL_MAILBOX, async ({ token }) =>
    pendingSubscriptions.confirm((await links.verifyToken(token, 'confirm')).key),
  );
  runtime.serve(API.describeToken, SMALL_MAILBOX, async ({ token }) => {
    const { purpose, key } = await links.verifyToken(token, 'confirm', ...UNSUBSCRIBE_PURPOSES);
    return {
      subscriptions: await (purpose === 'confirm'
        ? pendingSubscriptions.describeLink(key)
        : remover.describeLink({ purpose, key })),
    };
  });
  runtime.serve(API.unsubscribe, SMALL_MAILBOX, async ({ token }) => ({
    subscriptions: await remover.unsubscribe(await links.verifyToken(token, ...UNSUBSCRIBE_PURPOSES)),
  }));
  runtime.serve(API.noticeFeed, SMALL_MAILBOX, async ({ token }) =>
    archive.getFeed((await links.verifyToken(token, 'feed')).key),
  );
}
