// The ConfigMaps that a parent's `template.from` names.
import * as z from 'zod';
import { StringsByKey } from '../../api/kube/object.ts';
import { CONFIG_MAPS } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { SourceWatch } from '../runtime/controller.ts';
import { Index } from '../runtime/informer-index.ts';
import type { Informer } from '../runtime/informers.ts';
import type { ObjectVersions } from './object-versions.ts';
import type { DeliveringParent } from './prepare.ts';
import { type Place, placeKey } from './target.ts';
import type { ConfigMaps } from './values.ts';

const ConfigMap = z.object({ data: StringsByKey.default({}) });

const placesOf = ({ metadata: { namespace }, spec }: DeliveringParent): Place[] =>
  (spec.template?.from ?? []).flatMap(({ configMap: name }) => (name ? { kind: 'ConfigMap', namespace, name } : []));

export async function fetchConfigMaps(kube: Pick<Kube, 'get'>, parent: DeliveringParent): Promise<ConfigMaps> {
  const found = new Map<string, Record<string, string>>();
  for (const place of placesOf(parent)) {
    const configMap = await kube.get(CONFIG_MAPS, place, ConfigMap);
    if (configMap) found.set(place.name, configMap.data);
  }
  return found;
}

/** It is empty for a parent that names none. */
export const configMapsFingerprint = (versions: ObjectVersions, parent: DeliveringParent): string =>
  placesOf(parent)
    .map((place) => ` ${versions.at(place)}`)
    .join('');

export function watchConfigMaps(versions: ObjectVersions, parents: Informer<DeliveringParent>): SourceWatch {
  const byPlace = new Index(parents, (parent) => placesOf(parent).map(placeKey));
  return (changed) => versions.on('change', (places = byPlace.terms()) => changed(byPlace.keys(places)));
}
