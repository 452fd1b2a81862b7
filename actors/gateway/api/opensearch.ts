import { html as xml } from 'hono/html';
import { MAX_COMPLETION_LENGTH } from '../../../protocol/messages/search.ts';
import { getIdentity } from '../http/authentication.ts';
import { readForm } from '../http/body.ts';
import { type App, getHeader, getPublicOrigin, type RequestContext } from '../http/context.ts';
import { sendJson, sendResponse } from '../http/response.ts';
import { FEED_TYPES, OPENSEARCH_NAMESPACE, sendXml } from './feeds.ts';

const DESCRIPTION_TYPE = 'application/opensearchdescription+xml';
const SUGGESTIONS_TYPE = 'application/x-suggestions+json';

/** Registers the OpenSearch description and suggestions, with which a browser adds Kachi as a search engine. */
export function registerOpenSearchRoutes(app: App): void {
  app.get('/opensearch.xml', sendDescription);
  app.on(['GET', 'POST'], '/autocompleter', sendSuggestions);
}

function sendDescription(context: RequestContext): Response {
  const origin = getPublicOrigin(context);
  const searchTemplate = `${origin}/search?q={searchTerms}`;
  const feeds = Object.entries(FEED_TYPES).map(
    ([format, type]) =>
      xml`<Url type="${type}" template="${`${searchTemplate}&format=${format}&pageno={startPage?}&count={count?}`}"/>\n`,
  );
  return sendXml(
    context,
    DESCRIPTION_TYPE,
    xml`<OpenSearchDescription xmlns="${OPENSEARCH_NAMESPACE}">
<ShortName>Kachi</ShortName>
<Description>Search the sites that this Kachi cluster crawls</Description>
<InputEncoding>UTF-8</InputEncoding>
<Image type="image/svg+xml" width="16" height="16">${origin}/assets/icon.svg</Image>
<Url type="text/html" template="${searchTemplate}"/>
${feeds}<Url type="${SUGGESTIONS_TYPE}" rel="suggestions" template="${origin}/autocompleter?q={searchTerms}"/>
<Url type="${DESCRIPTION_TYPE}" rel="self" template="${origin}/opensearch.xml"/>
</OpenSearchDescription>`,
  );
}

async function sendSuggestions(context: RequestContext): Promise<Response> {
  const { q: query = '' } = await readForm(context);
  const isCompletable = query !== '' && query.length <= MAX_COMPLETION_LENGTH;
  const completions = isCompletable ? (await getIdentity(context).client.complete({ query })).completions : [];
  // As in SearXNG, an XMLHttpRequest gets only the array of completions.
  if (getHeader(context, 'x-requested-with') === 'XMLHttpRequest') return sendJson(context, completions);
  return sendResponse(context, `${SUGGESTIONS_TYPE}; charset=utf-8`, JSON.stringify([query, completions]));
}
