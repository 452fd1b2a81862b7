// To add an engine:
// 1. Add its type and required settings to `REQUIRED_SETTINGS` in protocol/settings/engines.ts.
// 2. For a JSON API, add a `JsonService` to `JSON_SERVICES` in json-services.ts. For any other format, implement
//    `EngineAdapter` in this directory and add a case to `createAdapter`.

import type { EngineSettings } from '../../../../protocol/settings/engines.ts';
import type { EngineAdapter } from '../adapter.ts';
import { createJsonAdapter } from './json.ts';
import { createJsonService } from './json-services.ts';

/** Creates the adapter for `settings.type`. The HTML and feed adapters have large parsers, so they load lazily. */
export async function createAdapter(settings: EngineSettings): Promise<EngineAdapter> {
  switch (settings.type) {
    case 'html':
      return (await import('./html.ts')).createHtmlAdapter(settings);
    case 'feed':
      return (await import('./feed.ts')).createFeedAdapter(settings);
    default:
      return createJsonAdapter(createJsonService(settings.type, settings), settings);
  }
}
