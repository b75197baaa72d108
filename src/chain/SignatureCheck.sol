// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// Never deployed: `signature.rs` runs it as the creation code of an `eth_call`.
///
/// It returns one byte, 1 if the wallet accepts the signature under ERC-1271 and ERC-6492, and
/// never reverts. So an error from the node always means "could not ask", never "no".
contract SignatureCheck {
    bytes4 private constant IS_VALID_SIGNATURE = 0x1626ba7e;
    uint256 private constant MOST_GAS_PER_CALL = 5_000_000;

    /// `factory` is zero when the signature came without an ERC-6492 wrapper.
    constructor(address wallet, bytes32 digest, bytes memory signature, address factory, bytes memory setup) {
        bytes memory question = abi.encodeWithSelector(IS_VALID_SIGNATURE, digest, signature);
        // A wallet that exists answers for itself first: its owners may have changed since.
        bool valid = accepts(wallet, question);
        if (!valid && factory != address(0)) {
            uint256 allowed = allowance();
            assembly {
                pop(call(allowed, factory, 0, add(setup, 32), mload(setup), 0, 0))
            }
            valid = accepts(wallet, question);
        }
        assembly {
            mstore8(0, valid)
            return(0, 1)
        }
    }

    function accepts(address wallet, bytes memory question) private view returns (bool valid) {
        if (wallet.code.length == 0) return false;
        (bytes32 yes, uint256 allowed) = (IS_VALID_SIGNATURE, allowance());
        assembly {
            let answered := staticcall(allowed, wallet, add(question, 32), mload(question), 0, 32)
            // The whole word must match, or a contract that echoes its input would accept anything.
            valid := and(and(answered, gt(returndatasize(), 31)), eq(mload(0), yes))
        }
    }

    /// A call that burns all that it gets still leaves enough to answer.
    function allowance() private view returns (uint256) {
        return gasleft() / 2 < MOST_GAS_PER_CALL ? gasleft() / 2 : MOST_GAS_PER_CALL;
    }
}
