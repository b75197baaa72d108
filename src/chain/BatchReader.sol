// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// Never deployed: `batch.rs` runs it as the creation code of an `eth_call`.
///
/// A read is `kind (1) | address (20) | most bytes wanted (2) | data length (2) | data`.
/// The answer is a zero byte, since returned code may not start with 0xEF, and then
/// `status (1) | length (2) | data` for each read. It stops early rather than give a call less
/// than its full gas, so no contract can make a later read fail.
contract BatchReader {
    uint256 private constant FAILED = 1;
    uint256 private constant NO_CONTRACT = 2;

    // Added to the status of a call that used more than `COSTLY_GAS`.
    uint256 private constant COSTLY = 0x80;

    uint256 private constant COSTLY_GAS = 100_000;
    uint256 private constant GAS_PER_CALL = 1_000_000;
    // The 1/64 that a call cannot pass on, and this loop's own work.
    uint256 private constant GAS_MARGIN = 100_000;
    // What creation charges for each byte that it returns, with room to spare.
    uint256 private constant GAS_PER_BYTE = 210;

    /// `chainId` is 0 for a chain that may lack the CHAINID instruction.
    constructor(uint256 chainId, bytes memory reads) {
        assembly {
            if chainId { if iszero(eq(chainId, chainid())) { return(0, 0) } }

            let start := mload(0x40)
            mstore8(start, 0)
            let out := add(start, 1)
            let cursor := add(reads, 32)
            let end := add(cursor, mload(reads))

            for {} lt(cursor, end) {} {
                let head := mload(cursor)
                let target := and(shr(88, head), sub(shl(160, 1), 1))
                let wanted := and(shr(72, head), 0xffff)
                let size := and(shr(56, head), 0xffff)
                let owed := mul(add(sub(out, start), wanted), GAS_PER_BYTE)
                if lt(gas(), add(owed, add(GAS_PER_CALL, GAS_MARGIN))) { break }

                let status := 0
                let length := 0
                switch byte(0, head)
                case 0 /* CALL */ {
                    status := NO_CONTRACT
                    if extcodesize(target) {
                        status := FAILED
                        let before := gas()
                        if staticcall(GAS_PER_CALL, target, add(cursor, 25), size, add(out, 3), wanted) {
                            status := 0
                        }
                        if gt(sub(before, gas()), COSTLY_GAS) { status := or(status, COSTLY) }
                        length := returndatasize()
                    }
                }
                case 1 /* BALANCE */ {
                    mstore(add(out, 3), balance(target))
                    length := 32
                }
                default /* CODE */ {
                    extcodecopy(target, add(out, 3), 0, wanted)
                    length := extcodesize(target)
                }
                if gt(length, wanted) { length := wanted }

                mstore8(out, status)
                mstore8(add(out, 1), shr(8, length))
                mstore8(add(out, 2), length)
                out := add(out, add(3, length))
                cursor := add(cursor, add(25, size))
            }
            return(start, sub(out, start))
        }
    }
}
