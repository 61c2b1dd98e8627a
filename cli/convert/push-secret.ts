// A PushSecret whose Secret an ExternalSecret creates once: together they carry a certificate to a new cluster.
import { sourcesOf } from '../../api/kinds/delivery.ts';
import { ANNOTATION } from '../../api/names.ts';
import { type Context, type Conversion, pathFor } from './conversion.ts';
import { type Doc, namespaceByKustomize } from './documents.ts';
import { PushSecret } from './external-schema.ts';

/**
 * Gives the PushSecret's work to its partner among `conversions`, and says whether it has one. The pair may encode the
 * values for a store that takes only text. The tokens take any bytes, so both halves of that are dropped.
 */
export function pairUp(doc: Doc, what: string, context: Context, conversions: Conversion[]): boolean {
  const { metadata, spec: push } = PushSecret.safeParse(doc.value).data ?? {};
  const namespace = metadata?.namespace ?? namespaceByKustomize(doc.file);
  const partner = conversions.find((each) => {
    const { secretName = each.metadata.name, target, template } = each.spec;
    const [source, another] = sourcesOf(each);
    const isPushedThere = (key: string): boolean =>
      [pathFor(context, key), pathFor(context, namespace, key)].includes(source?.path ?? '');
    return (
      target?.policy === 'Once' &&
      secretName === push?.selector.secret.name &&
      each.namespace === namespace &&
      !(template ?? another ?? source?.rename ?? source?.rewrite ?? source?.spread) &&
      push.data.every(({ match }) => isPushedThere(match.remoteRef.remoteKey))
    );
  });
  if (partner) {
    const { secretName, secretType, target } = partner.spec;
    partner.spec = { secretName, secretType, hsmPath: sourcesOf(partner)[0]?.path, target, pushBack: true };
    partner.replaces = [...(partner.replaces ?? []), doc];
  } else {
    const fix = `annotate its Secret with ${ANNOTATION.push}: PATH, which pushes every key`;
    context.findings.problem(
      doc,
      ['kind'],
      `${what} is not converted: no ExternalSecret creates its Secret once; ${fix}`,
    );
  }
  return partner !== undefined;
}
