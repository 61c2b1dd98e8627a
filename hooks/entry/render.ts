// Delivery's own steps from values to a target, so that `kubectl hsm render` shows what would be delivered.
export { shapeOf } from '../delivery/shape.ts';
export type { SourceRead } from '../delivery/snapshot.ts';
export { bodyOf } from '../delivery/target.ts';
export { dataOf } from '../delivery/values.ts';
