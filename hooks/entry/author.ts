// An author in words, as the page shows one.
export { authorOf } from '../web/page/author.ts';
