/** Telling the kernel, with each request that may ask the agent, the notebook's path and cells. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { PathExt } from '@jupyterlab/coreutils';
import { INotebookModel, INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { forgetEdit, waitingEdit } from './edits';
import { replaceWithCode } from './plain';
import { decisionsIn } from './proposals';

/** The id of a request that is no cell's. The kernel sees it as an empty cell on the page. */
const COMMAND = 'ctx-magic-menu';

const MAX_OUTPUTS = 2_000_000; // characters of JSON, well under the server's limit for a message
const MAX_SOURCE = 50_000;
const READABLE = ['text/plain', 'text/markdown', 'image/png', 'image/jpeg'];

/** Return a cell's outputs in the forms that the model can read. */
function outputsOf(cell: ICellModel): object[] | null {
  if (!isCodeCellModel(cell) || /^\s*%%?agent\b/.test(cell.sharedModel.getSource())) {
    return null;
  }
  return cell.outputs.toJSON().map(({ output_type, name, text, ename, evalue, data }) => {
    const forms = Object.entries(data ?? {}).filter(([kind]) => READABLE.includes(kind));
    return { output_type, name, text, ename, evalue, data: Object.fromEntries(forms) };
  });
}

/**
 * Return every cell in order. Those above the running one have outputs, the nearest first.
 * A command stands below the cell with the id `below`, or else at the end.
 */
function describe(model: INotebookModel, running: string, below?: unknown): object[] {
  const cells = [...model.cells];
  const described = cells.map(cell => ({
    id: cell.sharedModel.getId(),
    cell_type: cell.type,
    source: cell.sharedModel.getSource().slice(0, MAX_SOURCE),
    metadata: { ctx_magic_answer: cell.getMetadata('ctx_magic_answer') },
    outputs: null as object[] | null
  }));
  let room = MAX_OUTPUTS;
  for (let index = described.findIndex(cell => cell.id === running) - 1; index >= 0; index--) {
    const outputs = outputsOf(cells[index]);
    const size = JSON.stringify(outputs).length;
    if (size <= room) {
      room -= size;
      described[index].outputs = outputs;
    }
  }
  if (running !== COMMAND) {
    return described;
  }
  const place = described.findIndex(cell => cell.id === below) + 1 || described.length;
  const command = { id: COMMAND, cell_type: 'code', source: '' };
  return [...described.slice(0, place), command, ...described.slice(place)];
}

/** Run `%agent` with these words, which go in as a string and never as a part of a line of code. */
export function runCommand(panel: NotebookPanel, words: string, below = '') {
  const code = `get_ipython().run_line_magic("agent", ${JSON.stringify(words)})`;
  const request = { code, store_history: false, stop_on_error: false };
  const kernel = panel.sessionContext.session!.kernel!;
  return kernel.requestExecute(request, true, { cellId: COMMAND, below });
}

/**
 * JupyterLab has no hook for a request's metadata, so the notebook's own connection is wrapped.
 * The page then arrives with the very request, however many others are queued.
 */
export function sendPage(panel: NotebookPanel, tracker: INotebookTracker): void {
  const wrap = (): void => {
    const kernel = panel.sessionContext.session?.kernel;
    if (!kernel || Object.prototype.hasOwnProperty.call(kernel, 'requestExecute')) {
      return;
    }
    const request = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      const model = panel.model;
      if (!model || !content.code.includes('agent')) {
        return request(content, disposeOnDone, metadata);
      }
      const running = typeof metadata?.cellId === 'string' ? metadata.cellId : '';
      const cells = running ? describe(model, running, metadata?.below) : [];
      const path = panel.context.path;
      const others = tracker
        .filter(other => other !== panel)
        .map(other => PathExt.relative(PathExt.dirname(path), other.context.path));
      const edit = waitingEdit(panel, running);
      const page = { path, cells, others, edit, decisions: decisionsIn(model) };
      metadata = { ...metadata, ctx_magic: JSON.parse(JSON.stringify(page)) };
      const future = request(content, disposeOnDone, metadata);
      future.done.then(
        ({ content: reply }) => {
          if (reply.status === 'ok') {
            forgetEdit(panel, running, edit);
            setTimeout(() => replaceWithCode(panel, reply.payload)); // after the cell has finished
          }
        },
        () => {} // Whoever made the request hears that it was cancelled.
      );
      return future;
    };
  };
  panel.sessionContext.kernelChanged.connect(wrap);
  wrap();
}
