import * as alerts from './alerts.ts';
import * as common from './common.ts';
import * as deadLinks from './dead-links.ts';
import * as keys from './keys.ts';
import * as operator from './operator.ts';
import * as search from './search.ts';

/**
 * The UI strings. Each module has one area of the UI, in every language. `catalog/` translates the cluster's messages.
 */
export const en = { ...common.en, ...keys.en, ...search.en, ...alerts.en, ...operator.en, ...deadLinks.en };
export const ko = { ...common.ko, ...keys.ko, ...search.ko, ...alerts.ko, ...operator.ko, ...deadLinks.ko };

export type Messages = typeof en;
