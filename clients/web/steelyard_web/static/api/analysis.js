// A robustness analysis: starting, polling and canceling it, and finding its designs.

import { callRpc } from "./client.js";

const POLL_WAIT = "1s";

export class AnalysisOperation {
  constructor(session, options, signal) {
    Object.assign(this, { session, options, signal });
  }

  /**
   * Returns the first page of the Analysis, or undefined if `cancelAnalysis` stopped it.
   * `onProgress` receives each pending Operation.
   */
  async loadAnalysis(onProgress) {
    const request = { sessionId: this.session.id, options: this.options, wait: POLL_WAIT };
    let operation = await callRpc("RobustAnalysis", request, this.signal);
    this.id = operation.id;
    try {
      // Polling with RobustAnalysis would restart a canceled analysis.
      while (!operation.analysis) {
        onProgress(operation);
        operation = await this.#getOperation({ wait: POLL_WAIT });
      }
    } catch (error) {
      if (this.isCanceled && error.code === "FAILED_PRECONDITION") return undefined;
      throw error;
    }
    this.firstPage = operation;
    return operation.analysis;
  }

  cancelAnalysis() {
    this.isCanceled = true;
    return callRpc("CancelOperation", { sessionId: this.session.id, operationId: this.id });
  }

  /** Returns `design` with its mean outcomes. In a front, it has those of one condition. */
  async findMeanDesign(design) {
    const key = this.session.getDesignKey(design);
    let page = this.firstPage;
    for (;;) {
      const result = page.analysis.designs.find((x) => this.session.getDesignKey(x.design) === key);
      if (result || !page.nextPageToken) return result?.design ?? design;
      page = await this.#getOperation({ pageToken: page.nextPageToken });
    }
  }

  #getOperation(fields) {
    const request = { sessionId: this.session.id, operationId: this.id, ...fields };
    return callRpc("GetOperation", request, this.signal);
  }
}
