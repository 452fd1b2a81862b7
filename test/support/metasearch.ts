import { selectEngines } from '../../actors/broker/engines/selection.ts';
import { DomainRules } from '../../actors/broker/fusion/domain-rules.ts';
import { Metasearch } from '../../actors/broker/fusion/metasearch.ts';
import { answerQuery } from '../../actors/broker/query-handler.ts';
import { query } from '../../protocol/messages/query.ts';
import { settingsSchema } from '../../protocol/settings/schema.ts';
import { registerCleanup } from './temporary.ts';

/** A broker's metasearch over external engines only, which needs no cluster. */
export function createMetasearch(engines, fusion = {}, crawl = {}) {
  const settings = settingsSchema.parse({ engines, fusion, crawl });
  const logged = [];
  const runtime = { settings, onStop: registerCleanup, log: { warn: (...line) => logged.push(line) } };
  const metasearch = new Metasearch(runtime, undefined, new DomainRules(settings.fusion));
  const search = (text, options = {}) => {
    const request = query.request.parse({ query: text, engines: settings.engines.map(({ name }) => name), ...options });
    const choice = selectEngines(request.engines, settings.engines, false);
    return answerQuery(request, metasearch.openSearch(request, choice), async () => false);
  };
  return Object.assign(search, { logged });
}

export const getHitUrls = ({ hits }) => hits.map(({ url }) => url);
