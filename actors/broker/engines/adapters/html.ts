import { load } from 'cheerio';
import { formatMessage } from '../../../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../../../protocol/settings/engines.ts';
import {
  createPlaceholderValues,
  DEFAULT_PAGE_SIZE,
  type EngineAdapter,
  EngineError,
  encodeUrlComponent,
  fillTemplate,
  getMaxPages,
  parseDate,
  parseNumber,
  resolveUrl,
} from '../adapter.ts';
import { SYNTAXES } from '../query-translation.ts';

type Elements = ReturnType<ReturnType<typeof load>>;

/** An adapter that scrapes an HTML results page with CSS selectors. */
export function createHtmlAdapter(settings: EngineSettings): EngineAdapter {
  const { url: template = '', fields = {} } = settings;
  const pageSize = settings.pageSize ?? (template.includes('{count}') ? DEFAULT_PAGE_SIZE : undefined);
  return {
    syntax: SYNTAXES.words,
    pageSize,
    maxPages: getMaxPages(template, settings),
    async fetchPage(pageRequest, send) {
      const url = fillTemplate(template, createPlaceholderValues(pageRequest, settings, pageSize), encodeUrlComponent);
      const select = load(await send({ url, headers: { accept: 'text/html' } }));
      select('script, style').remove();
      if (fields.error && select(fields.error).length > 0) throw new EngineError(formatMessage('engine.errorPage'));
      const results = select(fields.results)
        .toArray()
        .map((element) => {
          const item = select(element);
          return {
            url: resolveUrl(selectText(item, fields.url, 'href').trim(), url),
            title: selectText(item, fields.title ?? fields.url?.replace(ATTRIBUTE, '')),
            snippet: selectText(item, fields.snippet),
            score: parseNumber(selectText(item, fields.score)),
            date: parseDate(selectText(item, fields.date)),
          };
        });
      const total = /\d[\d,]*/.exec(selectText(select('html'), fields.total))?.[0].replaceAll(',', '');
      return {
        results,
        total: parseNumber(total ?? ''),
        hasMore: fields.more ? select(fields.more).length > 0 : undefined,
      };
    },
  };
}

const ATTRIBUTE = /@([\w-]+)$/;

/** The text of the first element in `item` that matches `field`. The form `selector@name` selects an attribute. */
function selectText(item: Elements, field: string | undefined, defaultAttribute?: string): string {
  if (field === undefined) return '';
  const selector = field.replace(ATTRIBUTE, '').trim();
  const element = selector ? item.find(selector).addBack(selector).first() : item;
  const attribute = ATTRIBUTE.exec(field)?.[1];
  if (attribute) return element.attr(attribute) ?? '';
  return (defaultAttribute && element.attr(defaultAttribute)) || element.text();
}
